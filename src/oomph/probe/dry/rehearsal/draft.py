"""One attempt at writing a rehearsal: its program, its scopes, and what it notes about the turn."""

import ast
import builtins
import functools
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, Callable, Dict, Hashable, Iterator, List, NamedTuple, Optional, Set, Tuple

from ..readings import Sample, is_whole, rate_of
from .program import Line, Program
from .values import UNKNOWN, Moving, moving_in
from .variables import MISSING, Kinds, Slot, Variables, locals_of, set_cell, set_local

_SIDES = ("shape", "size", "numel")
_MOST_TRIES = 3  # real turns that are spent on reaching one line


class Scope:
    """The names of one call of a function. `trail` is the calls that led to it."""

    def __init__(self, trail: Tuple[Any, ...], code: Any, module: Dict[str, Any]) -> None:
        self.trail, self.code, self.module = trail, code, module
        self.shared: Dict[str, Slot] = {}  # those that outlast the call
        self.exit: Optional[Line] = None  # None in the loop's own frame, where to return is to leave the loop
        self.loops: List[Line] = []
        self.jumps: List[Tuple[List[Line], Hashable]] = []
        self.own: Set[str] = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}

    @classmethod
    def of_frame(cls, frame: Any) -> "Scope":
        scope = cls((), frame.f_code, frame.f_globals)
        values = locals_of(frame) if scope.own else {}
        for name in scope.own:
            scope.shared[name] = Slot(name, values.get(name, MISSING), functools.partial(set_local, frame, name))
        return scope

    def share_cells(self, function: Any, outermost: "Scope") -> None:
        is_inner = any(function.__code__ is constant for constant in outermost.code.co_consts)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            try:
                slot = Slot(id(cell), cell.cell_contents, functools.partial(set_cell, cell))
            except ValueError:  # it is empty
                continue
            self.shared[name] = outermost.shared.get(name, slot) if is_inner else slot

    def slot(self, name: str) -> Slot:
        if name in self.own:
            return self.shared.get(name) or Slot((self.trail, name))
        value = self.module.get(name, getattr(builtins, name, MISSING))
        return Slot((id(self.module), name), value, functools.partial(self.module.__setitem__, name))


def _is_a_side(node: Any) -> bool:
    """Of a tensor, such as `x.shape[0]` or `x.size(1)`."""
    called = getattr(node, "func", None) or (node.value if isinstance(node, ast.Subscript) else None)
    return getattr(called, "attr", None) in _SIDES


class Counter(NamedTuple):
    """A library's counter, as one loop sees it."""

    last: Sample
    rate: Fraction


class Draft:
    """`loop` is None where lines are only being looked over for work, and none of them need have run."""

    def __init__(self, loops: Any, loop: Any, kinds: Kinds) -> None:
        self.loops, self.loop, self.kinds = loops, loop, kinds
        self._numbers: Dict[Hashable, int] = loop.numbers if loop else {}
        self.program = Program()
        self.variables = Variables(self.program, kinds)
        self.scope: Scope
        self.outermost: Scope
        self.inner_loops: List[Tuple[Hashable, str]] = []  # each one's name, and the code for its turn from 0
        self.work = 0  # calls and stores so far that may change memory
        self.library_calls = 0
        self.forks = 0  # the changing tests that the line being written is under
        self.has_unknown_exit = self.stores_in_a_library = False
        self.is_last = False  # the turn leaves the loop, so that the rest of it was not followed
        self.stops: Set[str] = set()
        self.counters: Dict[str, Counter] = {}
        self.followed: Set[str] = loop.followed if loop else set()
        self.unindexed: Dict[int, Any] = {}  # the lists from which entries are taken, and nothing says which
        self.lists: Dict[int, Any] = {}  # those that the turn adds to

    def forget(self, keeps_program: bool = False) -> None:
        """Lets go of the job's objects now, and not when the collector next runs: some of them are tensors."""
        if not keeps_program:
            self.program.names.clear()
        self.__dict__.clear()

    def number_of(self, site: Hashable) -> int:
        """It stays the same from one rehearsal of a loop to the next."""
        return self._numbers.setdefault((self.scope.trail, site), len(self._numbers))

    def mark(self, block: List[Line], site: Hashable) -> None:
        """Turns that run this block are told apart from those that do not."""
        block.insert(0, Line("effect", f"path |= {1 << self.number_of(site)}"))

    def does_work(self, site: str, *values: Any) -> None:
        self.work += 1
        for position, part in enumerate(moving_in(*values)):
            self.program.add("effect", f"watch({self.number_of((site, position))}, {part.code})")

    def stop(self, site: str, leaves: bool = False, is_news: bool = True) -> bool:
        """Has the turn really run if it gets here. False once that has been tried, and did not get here."""
        if self.loop is None or self.loop.tries[site] >= _MOST_TRIES:
            return False
        self.stops.add(site)
        self.is_last = self.is_last or (leaves and not self.forks)
        self.program.add("effect", f"raise Stop({self.program.code_of(site)}, {leaves}, {is_news})")
        return True

    def sample(self, site: str) -> bool:
        """Has a turn really run for one more reading of a number. False if such a turn has given none."""
        name = f"{len(self.loop.samples[site])} readings of {site}"
        is_likely = self.loops.readings.all[site].is_current and not self.loop.tries[name]
        return is_likely and self.stop(name, is_news=False)

    def always_stop(self, leaves: bool) -> None:
        if not self.variables.is_unsure:
            self.is_last = self.is_last or (leaves and not self.forks)
            self.program.add("effect", f"raise Stop(None, {leaves})")
        self.has_unknown_exit = self.has_unknown_exit or (leaves and self.variables.is_unsure)

    def fork(self, test: Moving, site: str, sides: Callable[[bool], None], default: bool = False) -> None:
        """`default` is the way to go where the test turns out to be unknown."""
        line = self.program.add("if", f"truth({test.code}, {default})")
        for outcome, block in ((True, line.body), (False, line.orelse)):
            work = self.work
            self.forks += 1
            with self.program.inside(block):
                sides(outcome)
            self.forks -= 1
            if self.work > work:
                self.mark(block, (site, outcome))
            elif block and block[-1].kind == "jump":
                self.scope.jumps.append((block, (site, outcome)))

    @contextmanager
    def marking_jumps(self) -> Iterator[None]:
        """A jump matters if there is work that it could jump over."""
        work, outer, self.scope.jumps = self.work, self.scope.jumps, []
        yield
        for block, site in self.scope.jumps if self.work > work else ():
            self.mark(block, site)
        self.scope.jumps = outer

    @contextmanager
    def unsure(self) -> Iterator[None]:
        """For lines of which it is not known whether they run, or how often."""
        before, self.variables.is_unsure = self.variables.is_unsure, True
        with self.program.inside(self.program.add("if", "True").body):
            yield
        self.variables.is_unsure = before

    def as_read(self, node: Any, value: Any) -> Any:
        """What real turns have shown of a number that the user's code does not compute itself."""
        reading = self.loops.readings.all.get(node.site)
        samples = self.loop.samples.get(node.site) if self.loop and reading else None
        if not samples:
            return value
        if reading.changes == samples[0].changes:
            if len(samples) > 1:
                self.loop.constants.add(node.site)
            elif value is UNKNOWN and is_whole(reading.value) and node.site not in self.loop.constants:
                self.sample(node.site)
            return reading.value if value is UNKNOWN and type(reading.value) is not float else value
        rate = rate_of(samples)
        if _is_a_side(node) and len(samples) < 4 and rate != 0:
            return UNKNOWN  # it differs from batch to batch, and the largest is run
        if len(samples) < 3 and is_whole(reading.value) and (rate != 0 or len(samples) == 1):
            self.sample(node.site)
        is_tested = node.site in self.loops.branches.tests_of and not is_whole(reading.value)
        if len(samples) < 3 and is_tested and samples[0].value < reading.value and self.sample(node.site):
            return UNKNOWN  # it may be a fraction that counts
        inner = [(turn, self._inner_rate(name, node.site)) for name, turn in self.inner_loops]
        if rate is None and value is not UNKNOWN and isinstance(node, ast.Subscript) and is_whole(value):
            return value  # an entry of a table, such as the next milestone, which only real turns change
        if rate is None or any(found is None for _, found in inner):
            self._note_unforeseen(node, [sample.value for sample in samples])
            return UNKNOWN
        terms = [(f"(vturn - {samples[-1].turn})", rate), *inner]
        if not any(found for _, found in terms):
            return value
        if not is_whole(samples[-1].value):
            moves = "".join(f" + {turn} * {found.numerator} / {found.denominator}" for turn, found in terms if found)
            return Moving(f"({self.program.code_of(float(samples[-1].value))}{moves})")
        if rate > 0 and not (hasattr(node, "func") and getattr(node.func, "id", "") == "len"):
            self.counters[node.site] = Counter(samples[-1], rate)
        moves = "".join(f" + {turn} * {found.numerator} // {found.denominator}" for turn, found in terms if found)
        return Moving(f"({int(samples[-1].value)}{moves})")

    def _inner_rate(self, name: Hashable, site: str) -> Optional[Fraction]:
        samples = self.loops.passes[name].samples.get(site) if name in self.loops.passes else None
        return rate_of(samples) if samples else Fraction(0)

    def _note_unforeseen(self, node: Any, values: List[Any]) -> None:
        """Sizes of batches go up and down, and the largest is run. A clock or a count may go anywhere."""
        is_rising = len(values) > 2 and values[0] < values[-1] and values == sorted(values)
        if isinstance(values[-1], float) or (is_rising and is_whole(values[-1]) and not _is_a_side(node)):
            self.loops.unforeseen(node)
