"""The one policy for values that a dry run has to make up, whatever the framework.

They are those of a healthy job. They never end a job early. Where one decides a test, and the side not taken may change
memory, that side is run as well; what cannot be settled so is a doubt.
"""

import ast
import inspect
import re
import sys
import threading
from typing import Any, Dict, List, Optional, Set, Tuple

from ..core import sites, source
from .branches import Branches, Test
from .flows import Flows
from .host_only import is_host_only
from .ledger import Ledger, Place
from .rehearsal import is_a_number, may_change_memory
from .rehearsal.variables import locals_of
from .syntax import clauses_of, constant_of, dotted_name, statement_of

_ALL_IS_WELL = re.compile(r"(?:^|_)all(?:$|_|close)|equal|finite", re.I)
_INDICES = re.compile(
    r"arg|^(?:max|min|multinomial|topk|sort|nonzero|where|topkv2|statelessmultinomial|_unique2|mode|median)$", re.I
)
_EXITS = ("exit", "quit", "sys.exit", "os._exit")
_WORTH_ANOTHER_RUN = 1.05  # times the peak at which a side was last run
_SMALLEST_SIZE = 4096  # bytes; a line that allocates less only handles scores


class MadeUp:
    def __init__(self, ledger: Ledger, branches: Branches, loops: Any, steers: bool) -> None:
        self._ledger, self._branches, self._loops, self._steers = ledger, branches, loops, steers
        self._flows, self._scopes_read = Flows(), 0
        self._has_sources, self.reads = False, 0
        self._judged: Dict[Tuple[str, bool], Any] = {}  # how much of the job had run when each side was judged
        self._run_at: Dict[Tuple[str, bool], int] = {}  # the job's peak when each was last run
        self._unforeseen: Set[str] = set()  # the sites of such values themselves, and not of what follows from them
        self.tests: Set[Test] = set()  # that a made-up value decided
        self.has_steered = False

    @property
    def loss(self) -> float:
        """It falls slowly."""
        return 0.25 + 25 / (100 + self._ledger.steps)

    def value(self, kind: str, operation: str) -> Any:
        """For NumPy's kind of type: no NaN, a loss that falls, a valid index, a count that can be divided by."""
        if kind == "b":
            return bool(_ALL_IS_WELL.search(operation))
        if kind in "iu":
            return 0 if _INDICES.search(operation) else 1
        return self.loss

    def note_read(self) -> None:
        """Call this whenever the job turns a made-up tensor into Python's or NumPy's values."""
        self.reads += 1
        frames = [frame for frame in sites.frames() if sites.is_users(frame.f_code.co_filename)]
        if frames:
            self._flows.made_up.add([("read", (frames[0].f_code.co_filename, frames[0].f_lineno))])
            self._has_sources = True
        for frame, caller in zip(frames, frames[1:]):  # these calls may have begun before any was noted
            function = self._branches.sources.function(frame.f_code)
            if function is not None and frame.f_code.co_name != "<lambda>":
                self._branches.note_call(function.site, caller)

    def note_given(self, function: str, parameter: Any) -> None:
        """A library hands made-up values to the user's functions of this name, by this name or in this position."""
        self._flows.made_up.add([("argument", function, parameter)])
        self._has_sources = True

    def note_unforeseen(self, node: Any) -> None:
        """The value is true, but nothing says what it will be in the turns that are skipped."""
        self._unforeseen.update(clause.site for clause, _ in clauses_of(node))
        self._flows.unforeseen.add(("site", clause.site) for clause, _ in clauses_of(node))
        self._has_sources = True

    def ask(self, site: str, number: int, value: Any) -> bool:
        """Gives the truth of one clause of a test, or the truth that the policy wants of it."""
        if type(value) is bool or not hasattr(type(value), "shape"):
            truth = bool(value)
        else:  # a tensor, which is read only now
            reads, truth = self.reads, bool(value)
            if self.reads > reads:
                self._flows.made_up.add([("clause", site, number)])
        if not self._has_sources and not self._loops.is_following:
            return truth
        try:
            return self._steered(site, number, value, truth, sys._getframe(1))
        except Exception as error:  # the job goes on as it would have
            self._loops.note_gap(what="a test of a made-up value", why=f"{type(error).__name__}: {error}"[:200])
            return truth

    def _steered(self, site: str, number: int, value: Any, truth: bool, frame: Any) -> bool:
        while self._scopes_read < len(self._branches.scopes_run):
            self._scopes_read += 1
            self._take_in(*self._branches.scopes_run[self._scopes_read - 1])
        clause = ("clause", site, number)
        is_made_up = clause in self._flows.made_up.symbols
        if not is_made_up and clause not in self._flows.unforeseen.symbols:
            return truth
        test, node = self._branches.tests.get(site), self._branches.sources.statement(site)
        if test is None or node is None or source.checks_health(test.place):
            return truth
        if self._loops.is_loading and clauses_of(node.test)[number][0].site not in self._unforeseen:
            return truth  # a data set works on real values, whatever their names are
        if not hasattr(value, "__index__") and not hasattr(value, "__float__") and not hasattr(value, "dtype"):
            return truth  # it asks whether a list has anything in it, or the like
        if is_made_up:
            self.tests.add(test)
        for side in (True, False):
            self._flows.add_side(site, side, is_whole=True)
        is_positive = clauses_of(node.test)[number][1]
        outcome = truth == is_positive
        wanted = self._wanted(test, node, outcome, is_made_up, frame)
        self.has_steered = self.has_steered or wanted != outcome
        return wanted == is_positive

    def _take_in(self, site: str, how: Any) -> None:
        scope = None if isinstance(how, bool) else self._branches.sources.statement(site)
        if isinstance(how, bool):
            self._flows.add_side(site, how)
        elif scope is not None and how is None:
            self._flows.add_scope(scope)
        elif scope is not None:
            self._flows.add_call(how, scope)

    def _wanted(self, test: Test, node: Any, outcome: bool, is_made_up: bool, frame: Any) -> bool:
        loop = next((loop for loop in reversed(self._loops.running()) if loop.name == test.loop), None)
        is_last = loop is not None and loop.length is not None and loop.turn >= loop.length
        ending = _ending_of(node, outcome, test)
        steers = self._steers and not self._is_beside_the_job()
        if ending == "training" and is_made_up and steers:
            return not outcome
        if ending and is_made_up and steers and not is_last:
            is_bounded = isinstance(self._branches.sources.statement(test.loop or ""), ast.For)
            if ending == "job" or (loop.is_working if loop else is_bounded and self._ledger.depth):
                self._is_worth_running(test, outcome, frame)
                return not outcome
        other = _ending_of(node, not outcome, test)
        is_wanted = other not in ("job", "training") and self._is_worth_running(test, not outcome, frame)
        if is_wanted and steers and (not other or is_last) and (is_made_up or not self._makes_data(frame)):
            self._run_at[test.site, not outcome] = self._ledger.most
            self._ledger.assume(test.place, is_lasting=self._sets_a_size(self._flows.assigned[test.site]))
            return not outcome
        self._run_at[test.site, outcome] = self._ledger.most
        return outcome

    def _is_worth_running(self, test: Test, outcome: bool, frame: Any) -> bool:
        key = (test.site, outcome)
        if outcome not in test.sides:
            return False
        side, known = test.sides[outcome], (self._scopes_read, min(self._ledger.steps, 1))
        if not side.is_doubtful and self._judged.get(key) != known:
            self._judged[key], side.is_doubtful = known, self._may_change_memory(test, outcome, frame)
        return side.is_doubtful and self._ledger.most > self._run_at.get(key, -1) * _WORTH_ANOTHER_RUN

    def _may_change_memory(self, test: Test, outcome: bool, frame: Any) -> bool:
        sources = self._branches.sources
        node = sources.statement(test.site)
        if isinstance(node, ast.IfExp):
            chosen = node.body if outcome else node.orelse
            statements, assigns = [statement_of(chosen)], is_a_number(self._loops, frame, chosen)
        else:
            statements = [sources.statement(site) for site in test.statements[outcome]]
            changes = [
                part for s in statements for part in ast.walk(s) if isinstance(part, (ast.Assign, ast.AugAssign))
            ]
            assigns = any(not (self._loops.is_loading and _starts_again(change)) for change in changes)
        if assigns and (self._loops.is_loading or self._sets_a_size(self._flows.assigned[test.site])):
            return True
        if is_host_only(statements, {**frame.f_globals, **locals_of(frame)}, sources):
            return False
        return may_change_memory(self._loops, frame, statements)

    def _is_beside_the_job(self) -> bool:
        """On a thread that draws or logs. What the job's own thread is doing meanwhile is a matter of chance."""
        is_main = threading.current_thread() is threading.main_thread()
        return not is_main and not any(loop.skipper for loop in self._loops.running())

    def _makes_data(self, frame: Any) -> bool:
        """A data set or a generator would lose its place if it were sent the other way."""
        return bool(self._loops.is_loading or frame.f_code.co_flags & inspect.CO_GENERATOR)

    def _sets_a_size(self, symbols: Any) -> bool:
        return bool(symbols) and not self._flows.lines_given(symbols).isdisjoint(self._ledger.places(_SMALLEST_SIZE))

    def compounding(self) -> List[Place]:
        """The tests under which a size is changed again and again, as often as the true values would have it."""
        return sorted(test.place for test in list(self.tests) if self._sets_a_size(self._flows.compounded[test.site]))


def _starts_again(change: Any) -> bool:
    """As a generator does at the end of its data: it goes back to 0, or draws a new order."""
    if isinstance(change, ast.AugAssign):
        return False
    return constant_of(change.value) == 0 or getattr(getattr(change.value, "func", None), "attr", "") == "permutation"


def _stops_training(statement: Any) -> bool:
    """As a callback of Keras's or Lightning's does, or a session's hook."""
    if isinstance(statement, ast.Assign):
        flag = getattr(statement.targets[0], "attr", "")
        return flag in ("stop_training", "should_stop") and constant_of(statement.value) is True
    return getattr(getattr(getattr(statement, "value", None), "func", None), "attr", "") == "request_stop"


def _ending_of(node: Any, outcome: bool, test: Test) -> Optional[str]:
    """What this side ends: `job`, a library's `training`, `loop`, or nothing."""
    if isinstance(node, ast.While):
        return None if outcome else "loop"
    if isinstance(node, ast.IfExp):
        return None
    body = node.body if outcome else node.orelse
    if any(map(_stops_training, body)):
        return "training"
    last = body[-1] if body else None
    called = getattr(getattr(last, "value", None), "func", None)
    if isinstance(last, ast.Raise) or (called is not None and dotted_name(called) in _EXITS):
        return "job"
    return "loop" if test.loop and isinstance(last, (ast.Break, ast.Return)) else None
