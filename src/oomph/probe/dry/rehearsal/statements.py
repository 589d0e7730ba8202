"""Follows the user's statements, and writes those that change from turn to turn into the program."""

import ast
import inspect
import re
from typing import Any, Hashable, List, Optional, Tuple

from ...core import sites
from ..batches import length_of
from ..syntax import index_of, last_line_of
from . import callees
from .calls import Calls
from .expressions import MOST_UNROLLED, VIEWS, is_live
from .program import Line
from .values import UNKNOWN, Made, Moving, Unknown, Unsupported, is_plain, is_scalar, made, unknown_from
from .variables import MISSING, Slot

_MOST_STATEMENTS = 50_000
_PASSES_ON = re.compile(r"tqdm\b.*\.tqdm\w*$|rich\.progress\.track$|builtins\.iter$")
_RATES = ("lr", "momentum", "weight_decay", "betas")  # of an optimizer's groups
_COUNTS = re.compile(r"tqdm\b.*\.t\w*range$")


class Statements(Calls):
    _written = 0

    def block(self, statements: List[Any]) -> bool:
        """Returns whether it always jumps, so that what follows it cannot run."""
        for node in statements:
            self._written += 1
            if self._written > _MOST_STATEMENTS:
                raise Unsupported("it is too long")
            follow = getattr(self, f"_do_{type(node).__name__}", None)
            if follow is None:
                continue
            calls, outer, self.callbacks_run = self.library_calls, self.callbacks_run, set()
            jumps = follow(node)
            if self.library_calls > calls and not hasattr(node, "body") and not isinstance(node, ast.Return):
                self._callbacks_of(node)
            self.callbacks_run = outer
            if jumps:
                return True
        return False

    def _callbacks_of(self, node: Any) -> None:
        for line in range(node.lineno, last_line_of(node) + 1):
            self.run_callbacks((node.path, line))

    def _value_with_callbacks(self, node: Any) -> Any:
        calls, value = self.library_calls, self.value(node)
        if self.library_calls > calls:
            self._callbacks_of(node)
        return value

    def assign(self, target: Any, value: Any) -> None:
        site = target.site
        if isinstance(target, ast.Name):
            self.variables.write(self.scope.slot(target.id), value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for part, item in zip(target.elts, self._unpacked(target, self.program.held(value))):
                self.assign(part.value if isinstance(part, ast.Starred) else part, item)
        elif isinstance(target, ast.Attribute):
            self.set_attribute(site, self.value(target.value), target.attr, value)
        else:
            owner, index = self.value(target.value), self.value(index_of(target))
            if not (type(index) is str and index in _RATES):
                self.does_work(site, owner, value)
            if isinstance(owner, (dict, list)) and is_live(owner) and is_live(index) and is_scalar(index):
                self.variables.write(self.entry_slot(owner, index), value)
            elif isinstance(owner, dict) and type(index) is Moving and not self.variables.is_unsure:
                entry = ", ".join(map(self.program.code_of, (owner, index, value if is_plain(value) else UNKNOWN)))
                self.program.add("effect", f"fill(vturn, {entry})")

    def set_attribute(self, site: str, owner: Any, name: str, value: Any) -> None:
        self.does_work(site, owner, value)  # a model or a library may read it
        self.stores_in_a_library |= not is_live(owner) or not _is_wholly_users(type(owner))
        if is_live(owner):
            before = inspect.getattr_static(owner, name, MISSING)
            if isinstance(owner, dict):
                before = dict.get(owner, name, before)
            if not hasattr(type(before), "__set__"):
                self.variables.write(self.attribute_slot(owner, name, before), value)

    def _unpacked(self, target: Any, value: Any) -> List[Any]:
        count = len(target.elts)
        if not any(isinstance(part, ast.Starred) for part in target.elts):
            if type(value) in (Made, tuple, list) and len(value) == count:
                return list(value)
            if type(value) is Moving:
                return [Moving(f"{value.code}[{index}]") for index in range(count)]
        return [unknown_from(value)] * count

    def _do_Expr(self, node: Any) -> None:
        self.discarded = node.value
        self.value(node.value)

    def _do_Assign(self, node: Any) -> None:
        value = self.value(node.value)
        for target in node.targets:
            self.assign(target, self.program.held(value) if len(node.targets) > 1 else value)

    def _do_AnnAssign(self, node: Any) -> None:
        if node.value is not None:
            self.assign(node.target, self.value(node.value))

    def _do_AugAssign(self, node: Any) -> None:
        before, value = self.value(node.target), self.value(node.value)
        if type(before) is list:
            self.lists[id(before)] = before
            self.work += 1
            return
        may_keep_a_graph = type(before) is not Made and not is_plain(before) and not is_plain(value)
        self.work += may_keep_a_graph
        self.assign(node.target, self.operate(node, node.op, before, value))

    def _do_Delete(self, node: Any) -> None:
        self.work += 1

    def _do_With(self, node: Any) -> bool:
        for item in node.items:
            value = self.value(item.context_expr)
            if item.optional_vars is not None:
                self.assign(item.optional_vars, value if type(value) is Unknown else UNKNOWN)
        for line in range(node.lineno, node.body[0].lineno):
            self.run_callbacks((node.path, line))  # such as `__enter__` and `__exit__`
        return self.block(node.body)

    def _do_Try(self, node: Any) -> bool:
        jumps = not self.follow_restart(node) and (self.block(node.body) or self.block(node.orelse))
        return self.block(node.finalbody) or jumps

    def _do_Match(self, node: Any) -> None:
        subject = self.value(node.subject)
        patterns: List[Any] = [part for case in node.cases for part in ast.walk(case.pattern)]
        values = made([self.value(part.value) for part in patterns if type(part).__name__ == "MatchValue"], True)
        if is_plain(subject) and is_plain(values):
            self.does_work(node.site, self.computed("repr(matched({}, {}))", subject, values))
        else:
            self.does_work(node.site, subject)
        with self.unsure():
            for case in node.cases:
                if getattr(case.pattern, "name", None):
                    self.variables.write_item(self.scope.slot(case.pattern.name), subject)
                self.does_work(case.pattern.site, self.value(case.guard) if case.guard else None)
                self.block(case.body)

    def _do_Raise(self, node: Any) -> bool:
        self.always_stop(leaves=True)
        return True

    def _do_Return(self, node: Any) -> bool:
        value = self._value_with_callbacks(node.value) if node.value else None
        if self.scope.exit is None:
            self.always_stop(leaves=True)
        else:
            self.variables.write(Slot((self.scope.trail, "return")), value)
            self._jump("return", self.scope.exit)
        return True

    def _do_Break(self, node: Any) -> bool:
        if not self.scope.loops or self.scope.loops[-1] is self.turn:
            self.always_stop(leaves=True)
        else:
            self._jump("break", self.scope.loops[-1])
        return True

    def _do_Continue(self, node: Any) -> bool:
        if self.scope.loops:
            self._jump("continue", self.scope.loops[-1])
        return True

    def _jump(self, word: str, owner: Line) -> None:
        if not self.variables.is_unsure:
            self.program.add("jump", word, owner=owner)

    def _do_If(self, node: Any) -> bool:
        return self.branch(node, {True: node.body, False: node.orelse})

    def branch(self, node: Any, bodies: Any) -> bool:
        """Only lines that have really run are followed. A turn that gets to any other really runs."""
        truth = self.truth_of(self._value_with_callbacks(node.test))
        test = self.loops.branches.tests.get(node.site)
        seen = test.outcomes if test and self.loop else {True, False}
        jumps = []

        def side(outcome: bool) -> None:
            body = bodies[outcome]
            leaves = any(isinstance(part, (ast.Break, ast.Return, ast.Raise)) for part in body[-1:])
            if outcome in seen:
                jumps.append(self.block(body))
            elif not self.stop(f"{outcome} {node.site}", leaves):
                self.loops.unforeseen(node.test)
                jumps.append(False)

        if type(truth) is bool:
            side(truth)
        elif type(truth) is Moving:
            self.fork(truth, node.site, side, bool(test and test.last_outcome))
        elif len(seen) == 1:
            side(next(iter(seen)))
        else:
            for outcome in (True, False):
                with self.unsure():
                    side(outcome)
        return all(jumps)

    turn: Optional[Line] = None

    def whole_turn(self, node: Any, item: Any) -> None:
        """The body of the loop that is being rehearsed."""
        self.turn = self.program.add("loop", "(0,)", self.program.variable())
        self._loop_body(node, self.turn, item)

    def _loop_body(self, node: Any, line: Line, item: Any) -> None:
        self.scope.loops.append(line)
        with self.program.inside(line.body), self.marking_jumps():
            if isinstance(node, ast.For):
                self._bind_item(node.target, item)
                self.block(node.body)
            elif not self.branch(node, {True: [], False: [ast.Break()]}):
                self.block(node.body)
        self.scope.loops.pop()

    def _bind_item(self, target: Any, item: Any) -> None:
        if isinstance(target, ast.Name):
            self.variables.write_item(self.scope.slot(target.id), item)
        elif isinstance(target, (ast.Tuple, ast.List)):
            for part, value in zip(target.elts, self._unpacked(target, item)):
                self._bind_item(part.value if isinstance(part, ast.Starred) else part, value)

    def _do_While(self, node: Any) -> None:
        earlier = self.loops.passes.get(node.site)
        line = self.program.add("loop", "", self.program.variable())
        self._inner_loop(node, line, UNKNOWN)
        is_counted = any(_breaks(inner, line) for inner in line.body)
        line.code = "turns(None)" if is_counted else f"turns({earlier.turns if earlier else 1})"

    def _do_For(self, node: Any) -> None:
        items, count, item_at = self._items(node.iter)
        earlier = self.loops.passes.get(node.site)
        if type(items) in (Made, list, tuple) and len(items) <= MOST_UNROLLED and not is_plain(items):
            self._write_out(node, [item_at(number, item) for number, item in enumerate(items)])
            return
        if type(count) is Moving:
            self.does_work(node.site, count)
        if count is None and earlier is not None:
            count = earlier.turns
        if count is None:
            with self.unsure():
                self._loop_body(node, self.program.add("loop", "(0,)", self.program.variable()), unknown_from(items))
                self.block(node.orelse)
        else:
            items = self.program.held(items)
            line = self.program.add("loop", f"turns({self.program.code_of(count)})", self.program.variable())
            is_indexed = is_plain(items) and type(items) in (Moving, Made, list, tuple, range)
            item = Moving(f"{self.program.code_of(items)}[{line.target}]") if is_indexed else unknown_from(items)
            self._inner_loop(node, line, item_at(Moving(line.target), item))
            self._unless_broken(node, line)

    def _write_out(self, node: Any, items: List[Any]) -> None:
        """Each item has a loop of one turn. The next is in its `else`, if a `break` may skip it."""
        outer, block = self.unrolled, self.program.block
        for number, item in enumerate(items):
            self.unrolled = (*outer, number)
            with self.program.inside(block):
                line = self.program.add("loop", "(0,)", self.program.variable())
                self._loop_body(node, line, item)
            block = line.orelse if any(_breaks(inner, line) for inner in line.body) else block
        self.unrolled = outer
        with self.program.inside(block):
            self.block(node.orelse)

    def _unless_broken(self, node: Any, line: Line) -> None:
        work = self.work
        with self.program.inside(line.orelse):
            self.block(node.orelse)
        if self.work > work:
            self.mark(line.orelse, (node.site, "else"))

    def _inner_loop(self, node: Any, line: Line, item: Any) -> None:
        self.inner_loops.append((node.site, line.target))
        self._loop_body(node, line, item)
        self.inner_loops.pop()

    def _items(self, node: Any) -> Tuple[Any, Any, Any]:
        """What is looped over, how many items it has if that is known, and how an item reaches the loop's target."""
        function = self.value(node.func) if isinstance(node, ast.Call) and node.args else UNKNOWN
        name = callees.qualified_name(function) if is_live(function) else ""
        if function is enumerate:
            starts = [*node.args[1:], *(word.value for word in node.keywords)]
            start = self.value(starts[0]) if starts else 0
            items, count, inner = self._items(node.args[0])
            return items, count, lambda n, item: made([self.operate(node, ast.Add(), n, start), inner(n, item)], True)
        if _PASSES_ON.match(name):
            return self._items(node.args[0])
        if _COUNTS.match(name):
            items = self.call(node, range, [self.value(part) for part in node.args], {})
        else:
            items = self._value_with_callbacks(node)
        if type(items) is Moving:
            items = self.computed("listed({})", items)
            count = self.computed("len({})", items)
        elif type(items) is Unknown or hasattr(type(items), "__next__") or id(items) in self.lists:
            count = None
        else:
            count = length_of(items)
            items = list(items) if type(items) in VIEWS else items
        return items, count, lambda number, item: item

    def library_loop(self, name: Hashable) -> None:
        """A library's loop, in each turn of which it calls the user's code."""
        earlier = self.loops.passes.get(name)
        if earlier is None or self.loop is None or any(name == running for running, _ in self.inner_loops):
            return
        line = self.program.add("loop", f"turns({earlier.turns})", self.program.variable())
        self.inner_loops.append((name, line.target))
        with self.program.inside(line.body):
            self.library_turn(name, earlier.schedule, line.target, f"vturn - {self.loop.last_real_turn}")
        self.inner_loops.pop()

    def library_turn(self, name: Hashable, schedule: Any, turn: str, passes: str) -> None:
        """`turn` and `passes` are code for the arguments of `schedule`, which says what the library does in a turn."""
        outer = self.callbacks_run
        if schedule is None:
            self.callbacks_run = set()
            self.run_callbacks((name, None))
        else:
            due = self.program.held(Moving(f"{self.program.code_of(schedule)}({turn}, {passes})"))
            block = self.program.block
            for kind in self.loops.kinds_of_turn.get(name, ()):
                with self.program.inside(block):
                    line = self.program.add("if", f"{due.code} == {self.program.code_of(kind)}")
                with self.program.inside(line.body):
                    self.callbacks_run = set()
                    self.run_callbacks((name, kind))
                self.mark(line.body, (name, kind))
                block = line.orelse
            with self.program.inside(block):
                self.stop(f"{len(self.loops.kinds_of_turn.get(name, ()))} {name}")
        self.callbacks_run = outer


def _is_wholly_users(kind: type) -> bool:
    return all(map(sites.is_users_class, kind.__mro__[:-1]))


def _breaks(line: Line, loop: Line) -> bool:
    if line.kind == "jump":
        return line.code == "return" or (line.code == "break" and line.owner is loop)
    return line.kind != "function" and any(_breaks(inner, loop) for inner in (*line.body, *line.orelse))
