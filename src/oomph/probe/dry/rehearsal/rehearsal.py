"""A finished rehearsal, and how one is written."""

import ast
import itertools
import numbers
from typing import Any, Callable, Dict, List, Optional, Tuple

from ...core import sites
from ..batches import extent_of, has_arrays
from ..readings import Readings, rate_of, value_at
from .draft import Scope
from .statements import Statements
from .values import BLANK, UNKNOWN, Moving, Stop, Unsupported, is_plain, is_scalar, made
from .variables import Kinds

Watched = Dict[Any, Any]  # by site: the largest number, or a set of values that have no order
_MOST_DRAFTS = 12
_MOST_INNER_TURNS = 20_000_000
_MOST_PARTS = 8
_SAMPLES_OF_A_COUNTER = 3
_MOST_INDICES = 300_000
_MOST_FILLS = 1_000_000


class _Label(str):
    """Text that the turn formats, such as a checkpoint's name. A new one is no reason to run a turn."""


class Rehearsal:
    """It holds the job's objects, so it must be closed before the job goes on."""

    def __init__(self, draft: Statements, readings: Any) -> None:
        program, lasting = draft.program, draft.variables.lasting
        self._readings, self._names, self._counters = readings, program.names, draft.counters
        self.lists, self.stops, self.has_unknown_exit = draft.lists, draft.stops, draft.has_unknown_exit
        # A fraction that decides nothing, such as a learning rate, is not worth computing in every turn.
        wanted = {name for name, slot in lasting.items() if not isinstance(slot.value, float)}
        state = sorted(program.prune(wanted, set(lasting)).intersection(lasting))
        self._slots = [lasting[name] for name in state]
        self.decides_something = program.decides_something
        program.compile(state)
        self._names.update(watch=self._watch, draw=self._draw, pull=self._pull, fill=self._fill, turns=self._turns)
        self.unindexed, self._unseen = list(draft.unindexed.values()), draft.loops.unseen
        self._fills: List[Tuple[int, Any, Any, Any]] = []
        self._turn: Callable[[Any, int], int] = self._names["turn"]
        self.state: Callable[[], Tuple[Any, ...]] = self._names["state"]
        self.inner_turns = 0
        self._watched: Watched = {}
        self._draws: List[Any] = []

    def play(self, item: Any, turn: int) -> Tuple[Optional[int], Watched, List[Any], Optional[Stop]]:
        """The turn's path, the changing values that it hands on, and its random draws. With a Stop it has no path."""
        self._watched, self._draws = {}, []
        try:
            return self._turn(item, turn), self._watched, self._draws, None
        except Stop as stop:
            return None, self._watched, self._draws, stop.with_traceback(None)
        except Exception:  # the real turn will show whether the error is the job's
            return None, self._watched, self._draws, Stop(None, False)

    def commit(self, state: Tuple[Any, ...], turn: int) -> None:
        """Gives the job the variables that it would have at the start of this turn."""
        for slot, value in zip(self._slots, state):
            if value is not BLANK and value is not slot.value and slot.store and not _has_blank(value):
                slot.store(str(value) if type(value) is _Label else value)
        for _, table, key, value in itertools.takewhile(lambda fill: fill[0] < turn, self._fills):
            if not _has_blank(value):
                table[key] = value
            elif table and key not in table:  # an earlier entry stands in for it
                table[key] = next(iter(table.values()))
        for site, counter in self._counters.items():
            self._readings.all[site].due = value_at(counter.last, counter.rate, turn)

    def close(self) -> None:
        self._names.clear()
        self.__dict__.clear()

    def _watch(self, site: Any, value: Any) -> None:
        kind, watched = type(value), self._watched
        if kind is int or kind is float or (kind is not bool and isinstance(value, numbers.Real)):
            if site not in watched or value > watched[site]:
                watched[site] = value
            if kind is int and -value > watched.get((site, "least"), -value - 1):  # fewer frozen layers take more
                watched[site, "least"] = -value
        elif kind is slice:
            self._watch(site, _span(value))
        elif kind in (list, tuple) and len(value) <= _MOST_PARTS and is_plain(value):
            for position, part in enumerate(value):
                self._watch((site, position), part)
        elif kind in (list, tuple, range) or (kind is dict and is_plain(value)) or has_arrays(value):
            total, longest = _extent(value)
            self._watch_size((site, "total"), total)
            self._watch_size((site, "longest"), longest)
            if kind is dict:
                watched.setdefault((site, "among"), set()).add(id(value))
            if kind in (list, tuple) and set(map(type, value)) == {int}:
                self._watch((site, "largest"), max(value))
        elif value is not BLANK and kind is not _Label:
            watched.setdefault((site, "among"), set()).add(value if kind in (bool, str) else id(value))

    def _watch_size(self, site: Any, size: int) -> None:
        if size >= self._watched.get(site, 0):
            self._watched[site] = size

    def _fill(self, turn: int, table: Any, key: Any, value: Any) -> None:
        if key is not BLANK and len(self._fills) < _MOST_FILLS:
            self._fills.append((turn, table, key, value))

    def _pull(self, site: str, pulled: Any, function: Any, *arguments: Any) -> Any:
        waiting = self._readings.draws.get(site)
        item = waiting.popleft() if waiting else pulled.take(function, arguments, len(self._draws))
        if item is not BLANK:
            self._draws.append((site, item))
        return item

    def _draw(self, site: str, function: Any, *arguments: Any, **keywords: Any) -> Any:
        waiting = self._readings.draws.get(site)
        if getattr(function, "__module__", None) != "torch":
            value = waiting.popleft() if waiting else function(*arguments, **keywords)
            self._draws.append((site, value))
            return value
        with self._unseen():
            tensor = waiting.popleft() if waiting else function(*arguments)
            self._draws.append((site, tensor))
            return tensor.item()

    def _turns(self, count: Optional[int]) -> Any:
        """None is a `while` loop, which breaks by itself."""
        if count is None:
            return self._until_broken()
        self.inner_turns += count
        if count > _MOST_INNER_TURNS:
            raise Stop(None, False)
        return range(count)

    def _until_broken(self) -> Any:
        for turn in range(_MOST_INNER_TURNS):
            self.inner_turns += 1
            yield turn
        raise Stop(None, False)


def _span(part: slice) -> Any:
    return part.stop - part.start if type(part.start) is int and type(part.stop) is int else (part.start, part.stop)


def _extent(value: Any) -> Tuple[int, int]:
    """The elements in all, and the longest part, of arrays or of lists of tokens."""
    if type(value) not in (list, tuple, range, dict):
        return extent_of(value)
    parts = list(value.values()) if type(value) is dict else value
    if not parts or (isinstance(parts[0], numbers.Number) and type(value) is not dict):
        return len(parts), len(parts)
    sizes = [_size(part) for part in parts]
    return sum(sizes), max(sizes)


def _size(part: Any) -> int:
    if type(part) in (str, bytes):
        return len(part)
    return 1 if part is BLANK or is_scalar(part) else _extent(part)[0]


def _appended(entries: List[Any], entry: Any) -> List[Any]:
    entries.append(entry)
    return entries


def _rows(array: Any, index: Any) -> Any:
    """How many rows of an array an index takes."""
    if type(index) is slice:
        return len(range(*index.indices(len(array))))
    return len(index) if hasattr(index, "__len__") else 1


def _has_blank(value: Any) -> bool:
    return value is BLANK or (type(value) in (list, tuple) and any(map(_has_blank, value[:_MOST_PARTS])))


def _pure(function: Any, *arguments: Any, **keywords: Any) -> Any:
    return BLANK if any(map(_has_blank, arguments)) else function(*arguments, **keywords)


_HELPERS = {
    "Stop": Stop,
    "pure": _pure,
    "rows": _rows,
    "listed": lambda items: items if type(items) in (range, list, tuple) else list(items),
    "each": lambda items: () if items is BLANK else items,
    "joined": lambda parts: _Label("".join(parts)),
    "method": lambda owner, name, arguments: getattr(owner, name)(*arguments),
    "appended": _appended,
    "matched": lambda subject, values: [subject == value for value in values],
    "negated": lambda value: value if value is BLANK else not value,
    "truth": lambda value, default: default if value is BLANK else value,
}


def _drafted(loops: Any, loop: Any, frame: Any, write: Callable[[Statements], Any]) -> Statements:
    kinds, lists = Kinds(), {}  # type: ignore[var-annotated]
    for _ in range(_MOST_DRAFTS):
        known, draft = len(kinds) + len(lists), Statements(loops, loop, kinds)
        draft.program.names.update(_HELPERS)
        draft.scope = draft.outermost = Scope.of_frame(frame) if frame else Scope((), _span.__code__, {})
        draft.lists, draft.callbacks_run = lists, set()
        write(draft)
        if len(kinds) + len(lists) == known:
            return draft
        draft.forget()
    raise Unsupported("its variables do not settle")


def _item_like(sample: Any, code: str) -> Any:
    if type(sample) is tuple and len(sample) <= _MOST_PARTS:
        return made([_item_like(part, f"{code}[{index}]") for index, part in enumerate(sample)], is_tuple=True)
    return Moving(code) if is_plain(sample) and not has_arrays(sample) else UNKNOWN


def rehearsal_of(loops: Any, loop: Any, frame: Any, item: Any) -> Rehearsal:
    """`frame` is the user's innermost, and `item` is like those to come."""

    def write(draft: Statements) -> None:
        if loop.is_users:
            draft.whole_turn(loops.branches.sources.statement(loop.name), _item_like(item, "v0"))
        else:
            draft.library_turn(loop.name, loop.schedule, "vturn - 1", "0")

    draft = _drafted(loops, loop, frame, write)
    try:
        if not draft.is_last:
            _note_unfollowed(draft)
        return Rehearsal(draft, loops.readings)
    finally:
        draft.forget(keeps_program=True)


def _note_unfollowed(draft: Statements) -> None:
    """Real turns show every counter that the user's code tests, also where a rehearsal cannot follow it."""
    branches = draft.loops.branches
    for site, samples in list(draft.loop.samples.items()):
        if site in draft.followed or site not in branches.tests_of or not rate_of(samples):
            continue
        tests = [test for test in branches.tests_of[site] if len(branches.tests[test].outcomes) == 1]
        if tests and len(samples) < _SAMPLES_OF_A_COUNTER:
            draft.sample(site)
        for test in tests if len(samples) >= _SAMPLES_OF_A_COUNTER else ():
            draft.loops.unforeseen(branches.sources.statement(test).test)


def notable_arguments(loops: Any, function: Any, sized: Any) -> List[int]:
    """Among the indices of `sized`, the first for each path through a function, and those with its largest numbers."""
    call: Any = ast.Call(None, [], [])  # type: ignore[arg-type]
    call.site = ""
    try:
        if not sites.is_users(function.__code__.co_filename):
            return []
        draft = _drafted(loops, None, None, lambda draft: draft.call(call, function, [Moving("v0")], {}))
        rehearsal, count = Rehearsal(draft, Readings(list)), min(len(sized), _MOST_INDICES)
    except Exception:
        return []
    first: Dict[Any, int] = {}
    largest: Dict[Any, Tuple[Any, int]] = {}
    for index in range(count if rehearsal.decides_something else 0):
        path, values, _, _ = rehearsal.play(index, index)
        first.setdefault(path, index)
        for site, value in values.items():
            if type(value) is not set and (site not in largest or value > largest[site][0]):
                largest[site] = (value, index)
    rehearsal.close()
    draft.forget()
    return sorted({*list(first.values())[:_MOST_PARTS], *(index for _, index in largest.values())})


def is_a_number(loops: Any, frame: Any, expression: Any) -> bool:
    """Or a few of them, as in a shape."""
    values: List[bool] = []
    try:
        _drafted(loops, None, frame, lambda draft: values.append(_is_numeric(draft.value(expression)))).forget()
    except Exception:
        return True
    return values[-1]


def _is_numeric(value: Any) -> bool:
    return all(map(_is_numeric, value)) if isinstance(value, (list, tuple)) else isinstance(value, (int, float))


def may_change_memory(loops: Any, frame: Any, statements: List[Any]) -> bool:
    """False only if each call in these lines, and in the functions that they call, is known to be harmless."""
    try:
        draft = _drafted(loops, None, frame, lambda draft: draft.block(statements))
    except Exception:
        return True
    works = draft.library_calls > 0 or draft.stores_in_a_library
    draft.forget()
    return works
