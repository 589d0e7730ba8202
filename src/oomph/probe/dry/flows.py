"""Where values go in the user's code, by the names of variables and attributes, and by the calls that were made.

It ignores the order of lines and which object an attribute belongs to, so it errs towards seeing a flow. A side of an
`if` counts only once it has run, or once its test is in doubt.
"""

import ast
import functools
from collections import defaultdict
from typing import Any, Callable, Dict, Hashable, Iterable, Iterator, List, Optional, Set, Tuple

from .syntax import (
    FUNCTIONS,
    NO_CONSTANT,
    SCOPES,
    clauses_of,
    constant_of,
    index_of,
    last_line_of,
    parameters_of,
    within,
)

Symbol = Hashable
LEARNING_RATE = "the learning rate"  # a scheduler does not move it while turns are skipped
_SIZES = ("size", "shape", "numel", "dim", "ndim", "dtype", "device", "len", "isinstance", "hasattr")
_MOST_RESULTS = 8
_COLLECTS = ("append", "appendleft", "extend", "add", "update", "insert", "put", "setdefault")


class Reach:
    """Everything that follows from some sources, kept up to date as the graph grows."""

    def __init__(self, graphs: List[Dict[Symbol, Set[Symbol]]], enters_attributes: bool = True) -> None:
        self._graphs, self._enters_attributes = graphs, enters_attributes
        self.symbols: Set[Symbol] = set()

    def add(self, sources: Iterable[Symbol]) -> None:
        waiting = list(sources)
        while waiting:
            symbol = waiting.pop()
            is_attribute = type(symbol) is tuple and symbol[0] == "."
            if symbol not in self.symbols and (self._enters_attributes or not is_attribute):
                self.symbols.add(symbol)
                waiting += (target for graph in self._graphs for target in graph.get(symbol, ()))


class Flows:
    def __init__(self) -> None:
        self._data: Dict[Symbol, Set[Symbol]] = defaultdict(set)
        self._control: Dict[Symbol, Set[Symbol]] = defaultdict(set)  # from a test to what its sides assign
        self._quotients: Dict[Symbol, Set[Symbol]] = defaultdict(set)  # averages and rates, which are no sizes
        graphs: List[Dict[Symbol, Set[Symbol]]] = [self._data, self._control, self._quotients]
        # An attribute that holds a clock or a count is seen to change wherever it is read.
        self.made_up, self.unforeseen = Reach(graphs), Reach(graphs, enters_attributes=False)
        self.calls_at: Dict[Any, Dict[str, Optional[str]]] = defaultdict(dict)  # on each line: by site, the name called
        self.unforeseen.add([LEARNING_RATE])
        self.assigned: Dict[str, Set[Symbol]] = defaultdict(set)  # by the site of an `if`, in either side
        self.compounded: Dict[str, Set[Symbol]] = defaultdict(set)  # the same, from their own earlier values
        self._unread: Dict[Tuple[str, bool], Callable[[bool], None]] = {}  # the sides that do not count yet

    def connect(self, sources: Set[Symbol], targets: Iterable[Symbol], graph: Any = None) -> None:
        graph, targets = self._data if graph is None else graph, list(targets)
        for source in sources:
            graph[source].update(targets)
        for reach in (self.made_up, self.unforeseen):
            if not reach.symbols.isdisjoint(sources):
                reach.add(targets)

    def add_scope(self, scope: Any) -> None:
        _Reader(self, scope).block(scope.body, [], is_whole=False)

    def add_call(self, place: Any, function: Any) -> None:
        """The line has called this function, by its name or else through some other of its calls."""
        calls = self.calls_at.get(place, {})
        names = [name for name in parameters_of(function) if name not in ("self", "cls")]
        for call in [site for site, name in calls.items() if name == function.name] or list(calls):
            for position, name in enumerate(names):
                self.connect({("argument", call, position), ("argument", call, name)}, [(function.site, name)])
            for part in (None, *range(_MOST_RESULTS)):
                self.connect({("result", function.site, part)}, [("result", call, part)])

    def add_side(self, site: str, outcome: bool, is_whole: bool = False) -> None:
        """`is_whole` takes in the sides of the tests inside it too."""
        read = self._unread.pop((site, outcome), None)
        if read is not None:
            read(is_whole)

    def put_off(self, site: str, outcome: bool, read: Callable[[bool], None]) -> None:
        self._unread[site, outcome] = read

    def lines_given(self, symbols: Iterable[Symbol]) -> Set[Any]:
        """The lines on which some call is handed one of these, or what is computed from it."""
        reach = Reach([self._data])
        reach.add(symbols)
        return {symbol[1] for symbol in reach.symbols if isinstance(symbol, tuple) and symbol[0] == "given"}


class _Reader:
    def __init__(self, flows: Flows, scope: Any) -> None:
        self._flows, self._site = flows, scope.site
        self._own: Set[str] = set()
        if isinstance(scope, FUNCTIONS):
            names = parameters_of(scope)
            self._own = {n.id for n in within(scope) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
            self._own.update(names, (parameter.arg for parameter in scope.args.kwonlyargs))
            self._own -= {name for n in within(scope) if isinstance(n, (ast.Global, ast.Nonlocal)) for name in n.names}
            for position, name in enumerate(name for name in names if name not in ("self", "cls")):
                given = {("argument", scope.name, position), ("argument", scope.name, name)}  # by a library
                flows.connect(set(given), [self._variable(name)])

    def _variable(self, name: str) -> Symbol:
        return (self._site if name in self._own else "", name)

    def block(self, statements: List[Any], tests: List[Any], is_whole: bool) -> None:
        for node in statements:
            if isinstance(node, SCOPES):
                continue
            if isinstance(node, (ast.If, ast.While)):
                self._test(node)
            elif isinstance(node, ast.Return) and node.value:
                self._assign([("result", self._site, None)], node.value, tests)
                for position, part in enumerate(node.value.elts if isinstance(node.value, ast.Tuple) else ()):
                    self._assign([("result", self._site, position)], part, tests)
            elif isinstance(node, ast.For):
                self._assign(self._writes(node.target), node.iter, [])
            elif isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign)) and node.value:
                for target in getattr(node, "targets", None) or [node.target]:  # type: ignore[union-attr]
                    self._assignment(target, node, tests)
            elif isinstance(node, ast.With):
                for item in node.items:
                    self._reads(item.context_expr)
            elif isinstance(node, ast.Expr):
                reads, function = self._reads(node.value), getattr(node.value, "func", None)
                if isinstance(function, ast.Attribute) and function.attr in _COLLECTS:
                    self._flows.connect(reads, self._writes(function.value))
            self._inner_blocks(node, tests, is_whole)

    def _inner_blocks(self, node: Any, tests: List[Any], is_whole: bool) -> None:
        if type(node).__name__ == "If":
            for outcome, body in ((True, node.body), (False, node.orelse)):
                self._flows.put_off(node.site, outcome, functools.partial(self.block, body, [*tests, node]))
                if is_whole:
                    self._flows.add_side(node.site, outcome, is_whole)
            return
        for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
            for name in ("body", "orelse", "finalbody"):
                self.block(getattr(part, name, []), tests, is_whole)

    def _test(self, node: Any) -> None:
        for number, (clause, _) in enumerate(clauses_of(node.test)):
            reads = self._reads(clause)
            self._flows.connect(reads if _asks_for_a_value(clause) else set(), [("clause", node.site, number)])

    def _choice(self, node: Any) -> None:
        if node.site not in self._flows.assigned:
            self._flows.assigned[node.site].add(("site", node.site))
            self._test(node)

    def _assignment(self, target: Any, node: Any, tests: List[Any]) -> None:
        value = node.value
        if not isinstance(target, (ast.Tuple, ast.List)):
            writes = self._writes(target)
            reads = self._assign(writes, value, tests)
            if isinstance(node, ast.AugAssign) or reads.intersection(writes):
                for test in tests:
                    self._flows.compounded[test.site].update(writes)
        elif isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
            for part, item in zip(target.elts, value.elts):
                self._assignment(part, ast.Assign([part], item), tests)
        elif isinstance(value, ast.Call):
            # What comes of `env.step(action.item())` is the library's own, and not what was read on that line.
            is_plain = not any(isinstance(part, ast.Call) for given in value.args for part in ast.walk(given))
            reads = {symbol for symbol in self._reads(value) if symbol[0] == "read" and is_plain}
            for position, part in enumerate(target.elts):
                self._flows.connect({("result", getattr(value, "site", ""), position), *reads}, self._writes(part))
        else:
            self._assign(self._writes(target), value, tests)

    def _assign(self, writes: List[Symbol], value: Any, tests: List[Any]) -> Set[Any]:
        flows, reads = self._flows, self._reads(value)
        is_quotient = isinstance(value, ast.BinOp) and isinstance(value.op, ast.Div)
        flows.connect(reads, writes, flows._quotients if is_quotient else None)
        for test in tests:
            clauses = {("clause", test.site, number) for number in range(len(clauses_of(test.test)))}
            flows.connect(clauses, writes, flows._control)  # type: ignore[arg-type]
            flows.assigned[test.site].update(writes)
        return reads

    def _writes(self, target: Any) -> List[Symbol]:
        if isinstance(target, ast.Name):
            return [self._variable(target.id)]
        if isinstance(target, ast.Attribute):
            return [(".", target.attr)]
        if isinstance(target, ast.Subscript):
            key = constant_of(index_of(target))
            return [(".", key)] if isinstance(key, str) else self._writes(target.value)
        return [symbol for part in getattr(target, "elts", ()) for symbol in self._writes(part)]

    def _reads(self, node: Any) -> Set[Any]:
        return set(self._symbols(node))

    def _symbols(self, node: Any) -> Iterator[Symbol]:
        name = _name_of(node.func if isinstance(node, ast.Call) else node)
        is_a_setting = isinstance(node, ast.Name) or (isinstance(node, ast.Attribute) and name == "size")
        if isinstance(node, (ast.JoinedStr, ast.Lambda)) or (name in _SIZES and not is_a_setting):
            return
        if isinstance(node, ast.IfExp):
            self._choice(node)
        if isinstance(node, ast.expr):
            yield "site", node.site  # type: ignore[attr-defined]
        if isinstance(node, ast.Name):
            yield self._variable(node.id)
        elif isinstance(node, ast.Attribute):
            yield ".", node.attr
        elif isinstance(node, ast.Subscript) and isinstance(constant_of(index_of(node)), str):
            key = constant_of(index_of(node))
            yield from ((".", key), LEARNING_RATE) if key == "lr" else ((".", key),)
        if isinstance(node, ast.Call):
            yield from self._call(node, name)
        else:
            for child in ast.iter_child_nodes(node):
                yield from self._symbols(child)

    def _call(self, node: Any, name: Optional[str]) -> Iterator[Symbol]:
        places = [(node.path, line) for line in range(node.lineno, last_line_of(node) + 1)]
        yield from (("read", place) for place in places)
        yield LEARNING_RATE if name == "get_last_lr" else ("result", node.site, None)
        for place in places:
            self._flows.calls_at[place][node.site] = name
        if isinstance(node.func, ast.Attribute):
            yield from self._symbols(node.func.value)
        for key, argument in (*enumerate(node.args), *((word.arg, word.value) for word in node.keywords)):
            reads = self._reads(argument)
            self._flows.connect(reads, [("argument", node.site, key), *(("given", at) for at in places)])
            yield from reads


def _name_of(node: Any) -> Optional[str]:
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _asks_for_a_value(clause: Any) -> bool:
    """And not whether something is there, or what it is called."""
    if not isinstance(clause, ast.Compare):
        return True
    constants = [constant_of(part) for part in (clause.left, *clause.comparators)]
    is_of_numbers = all(value is NO_CONSTANT or isinstance(value, (int, float)) for value in constants)
    return is_of_numbers and not isinstance(clause.ops[0], (ast.Is, ast.IsNot, ast.In, ast.NotIn))
