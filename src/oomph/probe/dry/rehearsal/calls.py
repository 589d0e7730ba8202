"""Follows calls: into the user's own functions, and up to the edge of a library's."""

import ast
import functools
import itertools
from collections import deque
from types import FunctionType, MethodType
from typing import Any, Callable, Dict, Hashable, List, Optional, Set, Tuple

from ...core import sites
from ..syntax import last_line_of, may_take, parameters_of, yields
from . import accelerate, callees
from .draft import Scope
from .expressions import is_live
from .pulls import Pulls
from .values import HARMLESS, UNKNOWN, Made, Moving, Unknown, is_plain, moving_in, unknown_from
from .variables import MISSING, Slot

_DEEPEST = 12
_ADDS = ("append", "extend")
_CROSSES_OFF = ("add", "discard", "remove")
_TAKES = ("pop", "popleft", "popitem")


class Calls(Pulls):
    discarded: Any = None  # the call whose result the current statement drops

    def call(self, node: Any, function: Any, arguments: List[Any], keywords: Dict[str, Any]) -> Any:
        given = [*arguments, *keywords.values()]
        if type(function) is Unknown and function.is_harmless:
            if function.parts and node.site in self.loops.branches.tests_of:
                self._note_if_a_number(node)
            return Unknown(unknown_from(function, *given).parts, is_harmless=True)
        if not is_live(function):
            return self._library_call(node, [function, *given])
        if type(function) is functools.partial:
            return self.call(node, function.func, [*function.args, *arguments], {**function.keywords, **keywords})
        own = self._users_function(function)
        if own is not None and len(self.scope.trail) < _DEEPEST:
            inner, bound = own
            is_spread = None in keywords or any(isinstance(part, ast.Starred) for part in getattr(node, "args", ()))
            if is_spread:
                self.does_work(node.site, *given)
                arguments, keywords = [], {}
            return self._call_users(node, inner, [*bound, *arguments], keywords, is_spread)
        special = self._builtin(node, function, arguments) if not keywords else MISSING
        if special is not MISSING:
            return special
        kind = callees.kind_of(function, given)
        if kind == callees.PURE and not any(id(value) in self.lists for value in given):
            return self.computed(_template("pure({}", len(arguments), keywords), function, *given)
        is_drawn = kind == callees.DRAWS and isinstance(node, ast.Call) and may_take(node)
        if is_drawn and all(map(is_plain, given)) and _gives_one(function, arguments, keywords):
            template = _template("draw({}, {}", len(arguments), keywords)
            return self.program.held(Moving(template.format(*map(self.program.code_of, (node.site, function, *given)))))
        if kind == callees.PULLS:
            return self.pull(node, function, [])
        if kind == callees.EXITS:
            self.always_stop(leaves=True)
        if kind in (callees.WORKS, callees.DRAWS):
            return self._library_call(node, given)
        if (
            function not in (len, isinstance, hasattr, callable)
            and any(moving_in(*given))
            and node.site in self.loops.branches.tests_of
        ):
            self._note_if_a_number(node)
        return HARMLESS

    def _library_call(self, node: Any, given: List[Any]) -> Any:
        self.does_work(node.site, *given)
        self.library_calls += 1
        if any(type(value) is Moving for value in given):
            self._note_if_a_number(node)
        return UNKNOWN

    def _note_if_a_number(self, node: Any) -> None:
        """A number or a truth that a library works out from a counter."""
        if node.site in self.loops.readings.all:
            self.loops.unforeseen(node)

    def _builtin(self, node: Any, function: Any, arguments: List[Any]) -> Any:
        first = arguments[0] if arguments else UNKNOWN
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", None)
        if function is len and is_live(first):
            return UNKNOWN if id(first) in self.lists else self.computed("len({})", first)
        if function is len and type(first) is Made:
            return len(first)
        if function is getattr and len(arguments) > 1 and isinstance(arguments[1], str):
            return self.attribute(node, first, arguments[1])
        if function is getattr and len(arguments) > 1:  # each name is another attribute, not a larger one
            self.does_work(node.site, *(self.computed("repr({})", part) for part in moving_in(arguments[1])))
        if function is setattr and len(arguments) == 3 and is_live(first) and isinstance(arguments[1], str):
            self.set_attribute(node.site, first, arguments[1], arguments[2])
            return None
        if type(owner) is dict and name == "get" and type(first) is Moving and not all(map(is_plain, arguments)):
            return Unknown([self.computed("{}.get({}, {})", owner, first, (*arguments, None)[1])])
        if function is iter and self.restarted() is not None:
            return self.restarted()
        if function is super and not arguments and self.scope.code.co_argcount:
            kind, instance = (
                self.variables.read(self.scope.slot(n)) for n in ("__class__", self.scope.code.co_varnames[0])
            )
            return self.computed("super({}, {})", kind, instance) if is_live(kind) and is_live(instance) else UNKNOWN
        if function is next and is_live(first) and type(first) is not itertools.count:
            own = getattr(first, "__next__", None)
            return self.call(node, own, [], {}) if self._users_function(own) else self.pull(node, next, arguments)
        if type(owner) in (list, deque) and name in _ADDS:
            self.lists[id(owner)] = owner
            self.work += 1
            return None
        if type(owner) in (list, set) and name in _CROSSES_OFF and self.forks:
            self.always_stop(leaves=False)  # the test that led here may go by what it holds
        if type(owner) in (list, deque, dict, set) and name in _TAKES and node is not self.discarded:
            self.always_stop(leaves=False)  # it gives something else each time
        return accelerate.call(self, node.site, owner, name)

    def subscript_of_users(self, node: Any, owner: Any, index: Any) -> Any:
        method = getattr(type(owner), "__getitem__", None)
        return self.call(node, method, [owner, index], {}) if self._users_function(method) else MISSING

    def _users_function(self, function: Any) -> Optional[Tuple[Any, List[Any]]]:
        """The function, and the arguments that are bound already. It sees through decorators such as no_grad."""
        bound = []
        if type(function) is MethodType:
            function, bound = function.__func__, [function.__self__]
        elif type(function) is not FunctionType and not isinstance(function, type):
            function, bound = getattr(type(function), "__call__", None), [function]  # noqa: B004
        while type(function) is FunctionType and hasattr(function, "__wrapped__"):
            if sites.is_users(function.__code__.co_filename):
                break
            function = function.__wrapped__
        if type(function) is not FunctionType or not sites.is_users(function.__code__.co_filename):
            return None
        node = self.loops.branches.sources.function(function.__code__)
        is_rewritten = isinstance(node, ast.Lambda) or (node is not None and node.site in self.loops.branches.all)
        if not is_rewritten or yields(node) or any(step[0] is function.__code__ for step in self.scope.trail):
            return None
        return function, bound

    def _call_users(self, node: Any, function: Any, arguments: List[Any], keywords: Any, is_spread: bool) -> Any:
        code = function.__code__
        definition = self.loops.branches.sources.function(code)
        names = parameters_of(definition)
        values = dict(zip(reversed(names), reversed(function.__defaults__ or ())), **(function.__kwdefaults__ or {}))
        values = {} if is_spread else values
        values.update(zip(names, arguments), **keywords)
        rest = [*arguments[len(names) :], *(value for name, value in keywords.items() if name not in code.co_varnames)]
        if any(moving_in(*rest)):
            self.does_work(node.site, *rest)
        scope = Scope((*self.scope.trail, (code, node.site, self.unrolled)), code, function.__globals__)
        scope.share_cells(function, self.outermost)
        if hasattr(node, "lineno"):  # a real turn has recorded this call too, and it must not count twice
            self.kinds.calls.update(((node.path, line), code) for line in range(node.lineno, last_line_of(node) + 1))
        return self.run_function(scope, definition, values)

    unrolled: Tuple[int, ...] = ()  # which items of the loops that are being written out

    def run_function(self, scope: Scope, definition: Any, values: Dict[str, Any]) -> Any:
        scope.exit = self.program.add("function", "")
        outer, self.scope = self.scope, scope
        result = Slot((scope.trail, "return"))
        with self.program.inside(scope.exit.body), self.marking_jumps():
            for name, value in values.items():
                if name in scope.own:
                    self.variables.write(scope.slot(name), value)
            if not self.block(definition.body):
                self.variables.write(result, None)
        self.scope = outer
        return self.program.held(self.variables.read(result))

    def run_callbacks(self, caller: Hashable) -> None:
        """What of the user's a library called from here in real turns: a forward pass, a hook or a callback."""
        # A line in a model's block has called the parts of all its like, and each of those is followed only once.
        outer = self._callers_followed
        if outer is not None and caller in outer:
            return
        if outer is not None:
            outer.add(caller)
        for key, callback, owner in self.loops.callbacks.of(caller):
            if len(self.scope.trail) >= _DEEPEST or any(step[0] is callback.code for step in self.scope.trail):
                continue
            if callback.loop is not None:
                self.library_loop(callback.loop)
                continue
            definition = self.loops.branches.sources.function(callback.code)
            is_new = key not in self.callbacks_run and (caller, callback.code) not in self.kinds.calls
            if definition is not None and is_new and not yields(definition):
                self.callbacks_run.add(key)
                values = {} if owner is None else {parameters_of(definition)[0]: owner}
                scope = Scope((*self.scope.trail, (callback.code, caller, key)), callback.code, callback.module)
                self._callers_followed = set() if outer is None else outer
                self.run_function(scope, definition, values)
                self._callers_followed = outer

    _callers_followed: Optional[Set[Hashable]] = None  # within the outermost callback
    callbacks_run: Any
    library_loop: Callable[[Hashable], None]
    set_attribute: Callable[[str, Any, str, Any], None]


def _template(start: str, positional: int, keywords: Dict[str, Any]) -> str:
    return start + ", {}" * positional + "".join(f", {name}={{}}" if name else ", **{}" for name in keywords) + ")"


def _gives_one(function: Any, arguments: List[Any], keywords: Dict[str, Any]) -> bool:
    """NumPy fills an array if it is given a size, which is a library's work."""
    if getattr(function, "__module__", None) == "torch":
        return not keywords and bool(arguments) and arguments[-1] in (1, [], (), (1,), [1])
    if not type(function.__self__).__module__.startswith("numpy"):
        return True
    most = {"rand": 0, "random": 0, "random_sample": 0, "choice": 1}.get(function.__name__, 2)
    return "size" not in keywords and len(arguments) <= most
