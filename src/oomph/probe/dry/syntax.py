"""The user's source as syntax trees, whose nodes have the same names in the code that runs and in what reads it."""

import ast
import bisect
import re
from typing import Any, Dict, Iterator, List, Optional, Tuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
SCOPES = (*FUNCTIONS, ast.ClassDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
NO_CONSTANT = object()
_DRAWS = re.compile(r"rand|choice|sample|uniform|integers|normal|gauss|beta")


class _Guards(ast.NodeTransformer):
    """Writes `ready and act()` as the `if` that it stands for."""

    def visit_Expr(self, node: Any) -> Any:
        if not isinstance(node.value, ast.BoolOp):
            return node
        *first, last = node.value.values
        test = first[0] if len(first) == 1 else ast.copy_location(ast.BoolOp(node.value.op, first), node)
        if isinstance(node.value.op, ast.Or):
            test = ast.copy_location(ast.UnaryOp(ast.Not(), test), node)
        return ast.copy_location(ast.If(test, [ast.copy_location(ast.Expr(last), last)], []), node)

    def visit(self, node: Any) -> Any:
        return node if isinstance(node, ast.expr) else super().visit(node)


def _split_at_assignments(assignments: List[Any], named: Dict[str, List[Any]]) -> None:
    """After `step = session.run(...)`, `step` is another number than it was at the start of the turn."""
    lines: Dict[str, List[int]] = {}
    for node in assignments:
        read = {getattr(part, "site", None) for part in ast.walk(node.value)}
        for target in (part for whole in node.targets for part in getattr(whole, "elts", [whole])):
            if target.site in named and target.site not in read:
                lines.setdefault(target.site, []).append(node.lineno)
    for site, starts in lines.items():
        starts.sort()
        for node in named[site]:
            node.site = f"{bisect.bisect_right(starts, node.lineno)}:{site}"


def parsed(source: Any, path: str) -> Any:
    """Gives each node a `site`. A variable or a dotted name has one site until a call gives it a new value.

    The tree's `takers` are the calls for which `may_take` holds.
    """
    tree: Any = _Guards().visit(ast.parse(source, path))
    waiting, count, tree.takers = [(tree, 0)], 0, []
    named: Dict[str, List[Any]] = {}
    assignments = []
    while waiting:
        node, scope = waiting.pop()
        count += 1
        dotted = dotted_name(node)
        node.site = f"{dotted} {scope} {path}" if dotted else f"{count} {path}"
        node.path = path
        if type(node) is ast.Call and may_take(node):
            tree.takers.append(node)
        if type(node) is ast.Assign and type(node.value) is ast.Call:
            assignments.append(node)
        if dotted:
            named.setdefault(node.site, []).append(node)
        inner = count if isinstance(node, SCOPES) else scope
        waiting += [(child, inner) for child in ast.iter_child_nodes(node) if child._fields or child._attributes]
    _split_at_assignments(assignments, named)
    return tree


def dotted_name(node: ast.AST) -> Optional[str]:
    if isinstance(node, ast.Attribute):
        owner = dotted_name(node.value)
        return f"{owner}.{node.attr}" if owner else None
    return node.id if isinstance(node, ast.Name) else None


def may_take(call: Any) -> bool:
    """Whether a call looks like one for a random number or a next item. Only these can be served a rehearsal's."""
    name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
    return name == "next" or (name == "get" and not call.args and not call.keywords) or bool(_DRAWS.match(name))


def constant_of(node: Any) -> Any:
    """Before Python 3.8, each kind of literal had its own class."""
    field = {"Constant": "value", "NameConstant": "value", "Num": "n", "Str": "s", "Bytes": "s"}.get(
        type(node).__name__
    )
    return getattr(node, field) if field else NO_CONSTANT


def index_of(subscript: Any) -> Any:
    return subscript.slice.value if type(subscript.slice).__name__ == "Index" else subscript.slice


def last_line_of(node: Any) -> int:
    return int(getattr(node, "end_lineno", None) or max(getattr(part, "lineno", 0) for part in ast.walk(node)))


def within(scope: ast.AST) -> Iterator[Any]:
    """The nodes of a function or a module, without the insides of the functions that it defines."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, SCOPES):
            waiting += ast.iter_child_nodes(node)


def yields(node: Any) -> bool:
    if not hasattr(node, "yields"):
        node.yields = any(isinstance(part, (ast.Yield, ast.YieldFrom)) for part in within(node))
    return bool(node.yields)


def clauses_of(test: Any, is_positive: bool = True) -> List[Tuple[Any, bool]]:
    """The parts that `and`, `or` and `not` join, each with whether its truth makes the whole true."""
    if isinstance(test, ast.BoolOp):
        return [clause for value in test.values for clause in clauses_of(value, is_positive)]
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return clauses_of(test.operand, not is_positive)
    return [(test, is_positive)]


def parameters_of(function: Any) -> List[str]:
    """Those that can be given by position."""
    return [parameter.arg for parameter in (*getattr(function.args, "posonlyargs", ()), *function.args.args)]


def statement_of(expression: Any, kind: Any = ast.Expr) -> Any:
    statement = ast.copy_location(kind(expression), expression)
    statement.site, statement.path = expression.site, expression.path
    return statement


def _as_function(node: Any) -> Any:
    function: Any = ast.Lambda(node.args, [statement_of(node.body, ast.Return)])  # type: ignore[arg-type]
    function.site = node.site
    return function


class Sources:
    """Each file is parsed a second time, without hooks, only if something asks for it."""

    def __init__(self) -> None:
        self._texts: Dict[str, Any] = {}
        self._nodes: Dict[str, Dict[Any, Any]] = {}

    def add(self, path: str, text: Any) -> None:
        if self._texts.get(path) != text:
            self._texts[path] = text
            self._nodes.pop(path, None)

    def _nodes_of(self, path: str) -> Dict[Any, Any]:
        if path not in self._nodes and path in self._texts:
            nodes = self._nodes[path] = {}
            for node in ast.walk(parsed(self._texts[path], path)):
                if isinstance(node, (ast.stmt, ast.Module, ast.IfExp)):
                    nodes[node.site] = node  # type: ignore[union-attr]
                if isinstance(node, ast.FunctionDef):
                    nodes[node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])] = node
                if isinstance(node, ast.Lambda):  # two on one line cannot be told apart
                    key = ("<lambda>", node.lineno)
                    nodes[key] = None if key in nodes else _as_function(node)
        return self._nodes.get(path, {})

    def statement(self, site: str) -> Any:
        return self._nodes_of(site.partition(" ")[2]).get(site)

    def function(self, code: Any) -> Any:
        """None for a library's function."""
        return self._nodes_of(code.co_filename).get((code.co_name, code.co_firstlineno))
