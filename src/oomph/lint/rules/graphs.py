"""A TensorFlow 1 graph that grows each time round a loop."""

import ast
import re
from collections.abc import Iterator

from oomph.lint.hit import Hit
from oomph.lint.loops import Step, bound_in, does, iterated, repeated_loops, route, runs_once, steps
from oomph.lint.names import mentions, qualified
from oomph.lint.numbers import whole_number
from oomph.lint.rules.hoist import built_once
from oomph.lint.rules.sessions import fetched, is_graph_mode, is_one_tensor, makes_operation, runs_session, uses_session
from oomph.lint.scopes import (
    Module,
    ancestors,
    argument,
    contains,
    end,
    last_word,
    module_of,
    names_in,
    quoted,
    receiver,
    start,
    statement,
    written,
)
from oomph.masks import mask_text

_LONGEST_EXAMPLE = 120
_NEW_GRAPH = ("reset_default_graph", "clear_session", "tf.Graph")
_RARE_PERIOD = 1000  # steps
_RATE = re.compile(r"(?:\b|_)lr(?:\b|_)|rate|decay|momentum", re.IGNORECASE)
_MOST_LINES_IN_A_HELPER = 2
_MODEL = re.compile(
    r"keras\.(models\.)?(Sequential|Model|load_model|model_from_json)|keras\.applications\.(\w+\.)?[A-Z]\w*"
)
# Names that went before Keras began to run eagerly.
_GRAPH_ERA_KERAS = r"\bnb_epoch *=|tensorflow_backend|\bset_session\(|\bget_session\("


def operations_in_loops(module: Module) -> Iterator[Hit]:
    if not module.calls.get("run") and not is_graph_mode(module):
        return
    seen: set[ast.AST] = set()
    for loop in reversed(repeated_loops(module)):
        if not any(uses_session(step.call) for step in steps(loop)) or does(loop, *_NEW_GRAPH):
            continue
        for node, step, built in _sites(loop):
            if not {statement(node), statement(built)} & seen:
                seen |= {statement(node), statement(built)}
                yield _growth(loop, step, node, built)


def _sites(loop: ast.AST) -> Iterator[tuple[ast.AST, Step, ast.AST]]:
    """A helper that builds a whole network is shown once, where the loop calls it."""
    by_entry: dict[ast.Call, dict[ast.AST, tuple[ast.AST, Step]]] = {}
    for step in steps(loop):
        built: list[ast.AST] = [step.call] if makes_operation(step.call) else []
        built += filter(_is_overloaded, fetched(step.call)) if runs_session(step.call) else ()
        for node in built if built and not runs_once(step, loop) and not _is_a_rare_assign(step, loop) else ():
            lines = by_entry.setdefault(step.path[0], {})
            lines[statement(node)] = node, step
    # An outer call is recorded after those in its arguments, and is the one to show.
    for entry, lines in reversed(by_entry.items()):
        if len(lines) > _MOST_LINES_IN_A_HELPER:
            node, step = min(lines.values(), key=lambda pair: start(pair[0]))
            yield entry, step, node
        else:
            yield from ((node, step, node) for node, step in lines.values())


def _is_a_rare_assign(step: Step, loop: ast.AST) -> bool:
    """One that loads each variable once, or that lowers a rate a few times in the job."""
    call = step.call
    if not last_word(call).startswith("assign") or not (target := _assigned_by(call)):
        return False
    if not step.through and _is_chosen_by(loop, target):
        return True
    tests = (above.test for part in step.path for above in ancestors(part) if isinstance(above, ast.If))
    remainders = (x for test in tests for x in ast.walk(test) if isinstance(x, ast.BinOp) and isinstance(x.op, ast.Mod))
    for remainder in remainders:
        period = whole_number(remainder.right)
        if period >= _RARE_PERIOD if period else _RATE.search(written(target)):
            return True
    return False


def _assigned_by(call: ast.Call) -> ast.expr | None:
    return argument(call, 0, "ref") if qualified(call) else receiver(call)


def _is_chosen_by(loop: ast.AST, target: ast.expr) -> bool:
    """Whether each turn of a loop over names, and not over steps, has a variable of its own."""
    own = {name.id for name in ast.walk(loop.target) if isinstance(name, ast.Name)} if isinstance(loop, ast.For) else ()
    if not own or last_word(iterated(loop)) in ("range", "xrange", "trange"):
        return False
    waiting = list(names_in(target))
    for name in waiting:
        if name in own:
            return True
        values = (binding.value for binding in bound_in(loop, name) if binding.value)
        waiting += [found for value in values for found in names_in(value) if found not in waiting]
    return False


def _is_overloaded(fetch: ast.AST) -> bool:
    if isinstance(fetch, ast.BinOp):
        return any(is_one_tensor(side) or _is_overloaded(side) for side in (fetch.left, fetch.right))
    operand = fetch.value if isinstance(fetch, ast.Subscript) else getattr(fetch, "operand", None)
    return operand is not None and is_one_tensor(operand)


def _growth(loop: ast.AST, step: Step, node: ast.AST, built: ast.AST) -> Hit:
    shown = node.func if isinstance(node, ast.Call) else node
    evidence = (
        route(loop, step, node),
        "That loop runs a session, and a graph never forgets an operation: steps get slower, memory grows, "
        "and past 2 GB the graph cannot be saved.",
    )
    repair = built_once(node) if contains(loop, node) and node is built else None
    headline = f"{quoted(shown)} adds to the graph each time round a loop"
    return Hit("operation-in-loop", node, headline, evidence, "tf1", "firm", repair, _on_a_placeholder(built))


def _on_a_placeholder(built: ast.AST) -> dict[str, str]:
    """The call, with the argument that changes from turn to turn taken out, for the example of building it once."""
    given = [*built.args, *(keyword.value for keyword in built.keywords)] if isinstance(built, ast.Call) else []
    data = [value for value in given if not isinstance(value, ast.Constant | ast.Lambda | ast.List | ast.Tuple)]
    is_data_last = last_word(built) in ("map_fn", "assign", "assign_add", "assign_sub")
    changing = (data or given)[-1 if is_data_last else 0] if given else None
    if changing is None or "\n" in written(built) or len(written(built)) > _LONGEST_EXAMPLE:
        return {"call": "build(raw)", "value": "batch"}
    between = module_of(built).source.between
    call = f"{between(start(built), start(changing))}raw{between(end(changing), end(built))}"
    return {"call": mask_text(call), "value": mask_text(written(changing))}


def models_in_loops(module: Module) -> Iterator[Hit]:
    """Only in graph mode: an eager model is garbage once it is replaced."""
    if not any(module.calls.get(name) for name in ("fit", "fit_generator", "predict", "evaluate", "train_on_batch")):
        return
    if not is_graph_mode(module) and not mentions(module, _GRAPH_ERA_KERAS):
        return
    for loop in repeated_loops(module):
        uses_it = any(
            receiver(s.call) and re.match(r"fit|predict|evaluate|train_on", last_word(s.call)) for s in steps(loop)
        )
        built = (s for s in steps(loop) if _MODEL.fullmatch(qualified(s.call)) and not runs_once(s, loop))
        if uses_it and not does(loop, *_NEW_GRAPH) and (step := next(built, None)):
            node = step.path[0]
            evidence = (
                route(loop, step, node),
                "This script is written for graph mode, where every model stays in one graph, with its weights, "
                "until clear_session() is called.",
            )
            headline = f"{quoted(node.func)} builds models in a loop, and the old ones stay alive"
            yield Hit("model-in-loop", node, headline, evidence, "keras-tf1")
