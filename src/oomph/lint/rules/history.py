"""PyTorch tensors that a loop keeps from one step to the next."""

import ast
import re
from collections.abc import Iterator

from oomph.lint.gradients import (
    differentiated,
    gradients_are_off,
    has_history,
    is_backward,
    model_called,
)
from oomph.lint.hit import Hit
from oomph.lint.loops import (
    Step,
    bound_in,
    functions_reached,
    in_body,
    is_guarded,
    is_long,
    iterated,
    loops_around,
    repeated_loops,
    route,
    scope_inside,
    steps,
)
from oomph.lint.names import callers, origins, reaching
from oomph.lint.rules.detach import detached
from oomph.lint.scopes import (
    FUNCTIONS,
    Binding,
    Module,
    ancestors,
    argument,
    contains,
    dotted,
    last_word,
    module_of,
    names_in,
    quoted,
    receiver,
    scope_of,
    start,
    written,
)

_BATCHES = re.compile(r"loader|batches|_dl\b|\bdl\b|(val|valid|test|eval)_(iter|iterator|set|data)\b", re.I)
_TRAINING = re.compile(r"train(?!ed|able)|(^|_)step|backward|optimi[sz]e|^learn|epoch|^fit")
_NETWORK = re.compile("model|net")
_COPIES = ("detach", "cpu", "clone", "numpy", "data", "float")


def trains(loop: ast.AST) -> bool:
    return getattr(loop, "name", "") == "training_step" or any(is_backward(step.call) for step in steps(loop))


def _is_over_batches(loop: ast.AST) -> bool:
    source = iterated(loop)
    values = [binding.value for binding in reaching(source) if binding.value] if isinstance(source, ast.Name) else []
    is_named = any(_BATCHES.search(written(getattr(x, "func", x))) for x in (source, *values) if x)
    calls = (call for call in scope_inside(loop).calls if in_body(loop, call))
    # A method's caller is often a framework, which has turned gradients off.
    is_method = "self" in scope_inside(loop).bindings
    is_named = is_named or any(last_word(call) == "eval" and receiver(call) for call in scope_inside(loop).calls)
    return is_named or (not is_method and any(_NETWORK.fullmatch(last_word(call)) for call in calls))


def kept_tensors(module: Module) -> Iterator[Hit]:
    for loop in reversed(repeated_loops(module)):
        called = (last_word(call) for call in scope_inside(loop).calls if contains(loop, call))
        may_train = isinstance(loop, FUNCTIONS) or module.calls.get("backward") or any(map(_TRAINING.search, called))
        is_training = bool(may_train) and trains(loop)
        # Without a training loop in sight, a loop of unknown purpose may be part of a forward pass.
        is_plain = not isinstance(loop, FUNCTIONS) and scope_of(loop).name not in ("forward", "__call__", "generate")
        if not is_training and not (is_plain and _is_over_batches(loop)):
            continue
        for binding, value, step in _stores(loop):
            if _is_arithmetic(binding) and gradients_are_off(binding.node):
                continue
            if has_history(value):
                if not _is_differentiated(binding, value, module):
                    yield _history(loop, binding, value, step, is_training)
            elif is_training and _is_output(value) and _grows_for_the_whole_run(binding, loop):
                evidence = (
                    route(loop, step, binding.node),
                    "Nothing empties it, so it grows for as long as the job runs.",
                )
                headline = f"`{binding.name}` keeps a whole output from every step"
                yield Hit("kept-outputs", binding.node, headline, evidence, "torch", values={"name": binding.name})
        if isinstance(loop, ast.ListComp) and has_history(loop.elt) and loop.elt not in differentiated(module):
            why = "Gradients are on, so each item holds on to every layer's output for its batch."
            yield Hit("kept-history", loop, "This list keeps every batch's autograd history", (why,), "torch")


def _is_arithmetic(binding: Binding) -> bool:
    """As opposed to putting the tensor itself in a container."""
    return not isinstance(binding.node, ast.Call) and not isinstance(binding.value, ast.List | ast.Tuple)


def _stores(loop: ast.AST) -> Iterator[tuple[Binding, ast.expr, Step]]:
    """Each line that adds to something that outlives the turn."""
    if not steps(loop):
        return
    for scope, step in [(scope_inside(loop), Step(steps(loop)[0].call)), *functions_reached(loop).items()]:
        for binding in scope.all_bindings():
            if not (step.through or in_body(loop, binding.node)) or not (value := _added(binding)):
                continue
            region = scope.node if step.through else loop
            if scope.name not in ("forward", "__init__") and _outlives(binding, region, loop):
                yield binding, value, step


def _added(binding: Binding) -> ast.expr | None:
    node, value = binding.node, binding.value
    if binding.kind == "add" and isinstance(node, ast.Assign):
        keys = [target.slice for target in node.targets if isinstance(target, ast.Subscript)]
        counters = {name for key in keys for name in names_in(key)}
        is_new_key = any(
            (b.kind == "loop" and is_long(b.node)) or b.kind == "update"
            for n in counters
            for b in scope_of(node).bindings.get(n, ())
        )
        # `totals[key] = totals.get(key, 0) + loss`
        is_sum = isinstance(value, ast.BinOp) and binding.name in names_in(value)
        return value if is_new_key or is_sum else None
    if binding.kind in ("add", "update"):
        return value
    if binding.kind != "value" or value is None:
        return None
    # `total = total + loss`, a running mean, or `kept = torch.cat([kept, out])`.
    joined = value.args[0] if isinstance(value, ast.Call) and last_word(value) == "cat" and value.args else None
    terms = _terms(value) if joined is None else getattr(joined, "elts", [])
    others = [term for term in terms if binding.name not in names_in(term)]
    is_carried = any(dotted(term) == binding.name for term in terms)
    return next((term for term in others if has_history(term)), None) if is_carried else None


def _terms(node: ast.expr) -> list[ast.expr]:
    return [*_terms(node.left), *_terms(node.right)] if isinstance(node, ast.BinOp) else [node]


def _outlives(binding: Binding, region: ast.AST, loop: ast.AST) -> bool:
    name = binding.name
    root = name.partition(".")[0]
    fresh = [
        b for b in bound_in(region, name) + (bound_in(region, root) if root != "self" else []) if b.kind != "update"
    ]
    if any(b.kind != "parameter" and not _added(b) and not _is_now_and_then(b, region) for b in fresh):
        return False
    if any(b.kind == "parameter" for b in fresh) and binding.kind != "add" and root == name:
        return False
    starts = [b.value for b in _all_bindings(binding) if b.kind == "value" and b.value]
    is_bounded = any(isinstance(x, ast.Call) and last_word(x) == "deque" and argument(x, 1, "maxlen") for x in starts)
    emptied = (s.call for s in steps(loop) if last_word(s.call) in ("pop", "popleft", "clear"))
    return not is_bounded and not any(last_word(receiver(call)) == name.rpartition(".")[2] for call in emptied)


def _is_now_and_then(binding: Binding, region: ast.AST) -> bool:
    """`if step % 100 == 0: total = 0` still keeps a hundred steps."""
    return any(
        isinstance(x, ast.If) and contains(region, x) and "%" in written(x.test) for x in ancestors(binding.node)
    )


def _all_bindings(binding: Binding) -> list[Binding]:
    module = module_of(binding.node)
    if "." in binding.name:
        return module.attributes.get(binding.name.rpartition(".")[2], [])
    return [*scope_of(binding.node).bindings[binding.name], *module.top.bindings.get(binding.name, ())]


def _is_differentiated(binding: Binding, value: ast.expr, entry: Module) -> bool:
    """Or may be, by a caller that is out of sight."""
    if any(value in differentiated(module) for module in (entry, module_of(value))):
        return True
    scope = scope_of(value)
    is_returned = any(binding.name in names_in(returned) for returned in scope.returns)
    is_a_loss = bool(re.search(r"forward|loss|closure|objective|rollout|__call__", scope.name))
    users = {module_of(call) for call in callers(scope)} if is_returned else set()
    return (is_returned and is_a_loss and not any(map(is_backward, scope.calls))) or any(
        value in differentiated(m) for m in users
    )


def _history(loop: ast.AST, binding: Binding, value: ast.expr, step: Step, is_training: bool) -> Hit:
    node: ast.AST = binding.node
    headline = f"`{binding.name}` keeps every step's autograd history"
    if step.through and any(b.kind == "parameter" for part in _terms(value) for b in reaching(part)):
        # A meter's `update`: the fault is in what it is given.
        given = [x for x in step.call.args if has_history(x)]
        node, value = (step.call, given[0]) if given else (node, value)
        headline = f"{quoted(step.call.func)} keeps every step's autograd history" if given else headline
    cost = (
        "What it keeps of each step is small once backward has run, but it is never freed."
        if is_training
        else "No backward pass frees it, so every layer's output is kept for every batch."
    )
    evidence = (f"{quoted(value)} still refers to all that it was computed from. {cost}", route(loop, step, node))
    repair = detached([term for term in _terms(value) if has_history(term)])
    return Hit("kept-history", node, headline, evidence, "torch", repair=repair)


def _is_output(node: ast.AST, depth: int = 0) -> bool:
    """A model's output, copied or detached but not reduced."""
    for origin in origins(node) if depth < 6 and not model_called(node) else (node,):
        inner = receiver(origin) or getattr(origin, "value", None)
        if last_word(origin) in _COPIES and isinstance(inner, ast.AST) and _is_output(inner, depth + 1):
            return True
    made = [node, *(b.value for b in reaching(node) if b.value)]
    models = [model for x in made if (model := model_called(x))]
    names = [written(x) for model in models for x in (model, *origins(model))]
    return bool(models) and not re.search(r"(?i)loss|criterion", " ".join([dotted(node), *(n[:40] for n in names)]))


def _grows_for_the_whole_run(binding: Binding, loop: ast.AST) -> bool:
    node, scope = binding.node, scope_of(binding.node)
    if (
        not isinstance(node, ast.Call)
        or is_guarded(node)
        or any(isinstance(x, ast.If) and contains(loop, x) for x in ancestors(node))
    ):
        return False
    starts = [b for b in _all_bindings(binding) if b.kind == "value"]
    if not starts or any(
        loops_around(b.node) or (start(b.node) > start(node) and scope_of(b.node) is scope) for b in starts
    ):
        return False
    if re.search(rf"del {re.escape(binding.name)}\b|{re.escape(binding.name)}\.(clear|pop)", scope.module.source.code):
        return False
    if all(scope_of(b.node).name in ("", "__init__", "main") for b in starts):
        return True
    return all(scope_of(b.node) is scope for b in starts) and len(loops_around(node)) > 1
