"""Whether building an operation before its loop surely changes no result."""

import ast
import re
import sys
from collections.abc import Iterator

from oomph.lint.names import callee, callers, made_by, mentions, qualified, word
from oomph.lint.proofs import is_bound_once, sure_value
from oomph.lint.rules.sessions import SESSIONS, fetched, is_one_tensor, makes_operation, runs_session
from oomph.lint.scopes import (
    LOOPS,
    Scope,
    ancestors,
    argument,
    arguments,
    contains,
    dotted,
    last_word,
    module_of,
    receiver,
    scope_of,
    start,
)

# These keep no state, draw no random numbers, and need no static shape.
_PURE = re.compile(
    r"tf\.(math\.|nn\.|image\.)?(map_fn|per_image_standardization|arg(max|min)|reduce_(mean|sum|max|min)|softmax|sigmoid"
    r"|relu|tanh|square|sqrt|abs|exp|equal|cast|round)"
)
_BUILDS_NO_RANDOM = re.compile(r"tf\.(\w*Session|app\.run|train\.Saver|summary\.FileWriter)")
TYPES = {"float16", "float32", "float64", "int32", "int64", "uint8"}


def keeps_results(call: ast.Call, run: ast.Call, fed: list[ast.expr], loop: ast.AST) -> bool:
    is_a_session = last_word(run) == "eval" or made_by(receiver(run) or run, SESSIONS)
    # Feeding it moves it among the call's other arguments, which matters unless reading it does nothing.
    keeps_order = all(isinstance(data, ast.Name) or len(arguments(run)) == len(fetched(run)) == 1 for data in fed)
    is_same = _is_pure(call, fed, loop) and all(map(_has_a_sure_type, fed))
    is_placed = not scope_of(call).is_class and not module_of(call).stars and _is_always_built(call, loop)
    return is_a_session and keeps_order and is_same and is_placed and not _may_move_seeds(loop)


def _is_pure(call: ast.Call, fed: list[ast.expr], loop: ast.AST) -> bool:
    def is_steady(part: ast.expr) -> bool:
        if part in fed or isinstance(part, ast.Constant):
            return True
        if isinstance(part, ast.Call):
            return _is_pure(part, fed, loop)
        if isinstance(part, ast.List | ast.Tuple | ast.UnaryOp):
            return all(map(is_steady, [part.operand] if isinstance(part, ast.UnaryOp) else part.elts))
        if _PURE.fullmatch(qualified(part)) or qualified(part).removeprefix("tf.") in TYPES:
            return _is_imported(part)
        # An attribute can be set by any call, and an array can be changed in place.
        return isinstance(part, ast.Name) and _is_one_tensor_throughout(part, loop)

    # An array takes the type of a tensor beside it, and a placeholder does not.
    is_mixed = bool(fed) and last_word(call) == "equal"
    # Only the data may be fed: an axis or a shape must be known when the graph is built.
    data = call.args[1:2] if last_word(call) == "map_fn" else call.args[:1]
    feeds_a_setting = any(part in fed and part not in data for part in arguments(call))
    is_known = bool(_PURE.fullmatch(qualified(call))) and _is_imported(call.func)
    return is_known and not is_mixed and not feeds_a_setting and all(map(is_steady, arguments(call)))


def _is_imported(node: ast.expr) -> bool:
    root, module = dotted(node).partition(".")[0], module_of(node)
    return is_bound_once(root, module) and any(b.kind == "import" for b in module.top.bindings.get(root, ()))


def _is_one_tensor_throughout(name: ast.Name, loop: ast.AST) -> bool:
    if not is_bound_once(name.id, module_of(name)):
        return False
    found = sure_value(name, loop)
    return found is not None and found[1] is None and _makes_a_tensor(found[0])


def _makes_a_tensor(value: ast.expr) -> bool:
    if isinstance(value, ast.BinOp):
        return _makes_a_tensor(value.left) or _makes_a_tensor(value.right)
    return isinstance(value, ast.Call) and qualified(value).startswith("tf.") and is_one_tensor(value)


def _has_a_sure_type(node: ast.expr) -> bool:
    return sure_type(node) is not None


def sure_type(node: ast.expr, position: int | None = None, depth: int = 0) -> str | None:
    """A placeholder would silently convert an array of any other type."""
    if depth > 8:
        return None
    if position is not None and isinstance(node, ast.Tuple):
        is_plain = position < len(node.elts) and not any(isinstance(part, ast.Starred) for part in node.elts)
        return sure_type(node.elts[position], None, depth + 1) if is_plain else None
    if isinstance(node, ast.Name) and position is None:
        found = sure_value(node)
        return found and sure_type(*found, depth + 1)
    if not isinstance(node, ast.Call):
        return None
    if function := callee(node):
        is_plain = isinstance(node.func, ast.Name) and is_bound_once(node.func.id, module_of(node))
        is_plain = is_plain and function.name == dotted(node.func) and not function.decorators
        types = {sure_type(returned, position, depth + 1) for returned in function.returns}
        return types.pop() if is_plain and len(types) == 1 else None
    given = argument(node, 0, "dtype") if last_word(node) == "astype" else None
    if qualified(node) in ("np.array", "np.asarray", "np.zeros", "np.ones", "np.full", "np.empty"):
        given = argument(node, None, "dtype")
    if given is None or position is not None:
        return None
    name = given.value if isinstance(given, ast.Constant) else qualified(given).startswith("np.") and word(given)
    return str(name) if name in TYPES else None


def _is_always_built(call: ast.Call, loop: ast.AST) -> bool:
    """A condition may be what keeps it from being built where it would fail, unless it only counts steps."""
    for above in ancestors(call):
        test = getattr(above, "test", None)
        counts_steps = isinstance(test, ast.Compare) and isinstance(getattr(test.left, "op", None), ast.Mod)
        is_plain = isinstance(above, ast.For | ast.While | ast.Expr | ast.Assign | ast.AugAssign | ast.Call)
        if contains(loop, above) and not (is_plain or counts_steps or isinstance(above, ast.List | ast.Tuple)):
            return False
    return True


def _may_move_seeds(loop: ast.AST) -> bool:
    """Under a graph's seed, a random operation's own seed is the number of operations that were built before it."""
    if not mentions(module_of(loop), r"set_random_seed|set_seed|random_seed|\.seed *="):
        return False
    return not all(map(_builds_nothing_random, _calls_from(loop, set())))


def _calls_from(node: ast.AST, seen: set[Scope]) -> Iterator[ast.Call]:
    """All that may be called once this has begun: later in its scope, in what that calls, and in its callers."""
    scope = scope_of(node)
    first = min(start(each) for each in (node, *ancestors(node)) if each is node or isinstance(each, LOOPS))
    waiting, entered = [call for call in scope.calls if start(call) >= first], set()
    while waiting:
        call = waiting.pop()
        function = callee(call)
        if function is None:
            yield call
        elif function not in entered:
            entered.add(function)
            waiting += function.calls
    if scope not in seen:
        seen.add(scope)
        for caller in callers(scope):
            yield from _calls_from(caller, seen)


def _builds_nothing_random(call: ast.Call) -> bool:
    if name := qualified(call):
        is_elsewhere = name.partition(".")[0] in ("np", *sys.stdlib_module_names)
        return is_elsewhere or bool(_PURE.fullmatch(name) or _BUILDS_NO_RANDOM.fullmatch(name))
    owner = receiver(call)
    is_harmless = last_word(call) in ("save", "format", "append", "astype", "write", "add_summary", "flush", "close")
    is_numpy = owner is not None and made_by(owner, r"np\..*")
    return owner is not None and not makes_operation(call) and (runs_session(call) or is_harmless or is_numpy)
