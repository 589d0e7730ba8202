"""The paths that a loop's turns take, and whether each has been shown to repeat."""

from collections import Counter
from typing import Any, Dict, List, Optional, Set

from .growth import Growth, Turn
from .ledger import Ledger

Watched = Dict[Any, Any]
_TOLERANCE = 1.02
_MOST_DISTINCT = 16  # values with no order, such as names, that are each run, unless one has made a difference
_EXACT_RECORDS, _STRIDE, _STRIDE_IF_INDIFFERENT = 12, 1.25, 16
_MOST_GAINS = 32
_RECURRENCES = 3  # of the largest turn, after which it is taken for a cap
_COSTLY = 1 << 23  # elements handed to the job in a turn, on which its own code then spends seconds


class Path:
    def __init__(self) -> None:
        self.turn: Optional[Turn] = None  # the last that really ran
        self.values: Watched = {}  # in that turn
        self.run: Watched = {}  # the largest, or all, that have run since anything else changed
        self.is_trusted = False
        self.growth: Optional[Growth] = None
        self.releases = False  # what other turns have piled up
        self.surprises = self.top = self.tops = 0
        self.live = 0  # bytes, after its last turn
        self.is_owed = False  # for its cost, a turn was let off that would otherwise have run
        self._met = self._gap = 0  # the turn that last took it, and the most turns between two that did

    @property
    def is_costly(self) -> bool:
        return self.turn is not None and self.turn.handed_over > _COSTLY

    def is_due(self, turn: int, length: Optional[int]) -> bool:
        """What it is owed is paid in the last turn that takes it, by when all that grows has grown."""
        if turn > self._met:
            self._met, self._gap = turn, max(self._gap, turn - self._met if self._met else 0)
        return self.is_owed and (length is None or turn + self._gap > length)

    @property
    def is_capped(self) -> bool:
        return self.tops >= _RECURRENCES


class Paths:
    def __init__(self, ledger: Ledger, indifferent: Dict[Any, int]) -> None:
        self._ledger = ledger
        self.all: Dict[int, Path] = {}
        self.indifferent = indifferent  # by site: how often a new value made no difference, or -1 once one did
        self.previous: Optional[Turn] = None
        self.released = 0  # bytes of growth that the job was seen to let go of
        self.rises = 0  # consecutive turns that each needed more than the last
        self.is_changed = True  # since the largest batch was last run
        self._previous_path: Optional[Path] = None
        self._records: Dict[Any, int] = Counter()
        self._most_live = 0
        self._gains: List[int] = []

    def distrust(self) -> None:
        """Something new has happened, so each path has to be seen again. A costly one can wait."""
        self.is_changed = True
        for path in self.all.values():
            if path.is_costly:
                path.is_owed = True
            else:
                path.is_trusted, path.run = False, {}

    @property
    def restless(self) -> Optional[Path]:
        """The path whose turns keep differing, for no reason that a rehearsal shows."""
        return next((path for path in self.all.values() if path.surprises > 1), None)

    def learn(self, key: Optional[int], values: Watched, turn: Turn, is_next: bool, data_varies: bool) -> None:
        """`is_next` says that no turn was skipped before this one."""
        previous, previous_path, path = self.previous, self._previous_path, None
        is_rising = bool(is_next and previous and turn.rise > previous.rise and turn.call != previous.call)
        self.rises = self.rises + 1 if is_rising and not data_varies else 0
        self._gains = [*self._gains, turn.gain][-_MOST_GAINS:] if turn.gain > 0 else []
        has_released = self._note_releases(turn)
        if key is not None:
            if key not in self.all:
                self.distrust()
            path = self.all.setdefault(key, Path())
            path.releases = path.releases or has_released
            follows_its_like = previous_path is path or (is_next and previous_path is None and path.turn is None)
            self._learn(path, values, turn, previous if follows_its_like else None, is_next, data_varies)
        for other in self.all.values():
            if other.is_costly and self._ledger.live > other.live * _TOLERANCE and not other.growth:
                other.is_trusted = False
        self._most_live = max(self._most_live, self._ledger.live)
        self.previous, self._previous_path = turn, path

    def _note_releases(self, turn: Turn) -> bool:
        gone = [path for path in self.all.values() if path.growth and path.growth.is_released]
        for path in gone:
            path.growth, path.is_trusted = None, False
        if gone and turn.gain < 0 and not any(path.growth for path in gone):
            self.released = max(self.released, -turn.gain)
            return True
        return False

    def _learn(
        self, path: Path, values: Watched, turn: Turn, like: Optional[Turn], is_next: bool, data_varies: bool
    ) -> None:
        earlier = path.turn
        changed = [site for site, value in values.items() if earlier and value != path.values.get(site)]
        if earlier and not data_varies:
            for site in changed:
                is_moot = turn.rise == earlier.rise and self.indifferent.get(site, 0) >= 0
                if is_moot or len(changed) <= 2:
                    self.indifferent[site] = self.indifferent.get(site, 0) + 1 if is_moot else -1
        is_explained = data_varies or any(self.indifferent.get(site, 0) <= 0 for site in changed)
        is_higher = earlier is not None and path.tops > 0 and turn.rise > path.top * _TOLERANCE
        is_surprise = like is not None and not is_explained and (turn.call != like.call or is_higher)
        path.surprises += is_surprise and earlier is not None
        if not turn.is_steered:  # else its size may be one that no real turn has
            path.tops = 1 if is_higher else path.tops + (turn.rise * _TOLERANCE >= path.top)
            path.top = max(path.top, turn.rise)

        growth = Growth(self._ledger, earlier, turn, is_next and like is earlier, self._gains) if earlier else None
        path.growth = growth if growth and growth.bytes else None
        keeps_more = bool(turn.gained) or (turn.gain > 0 and not is_explained)
        kept_more_before = earlier is not None and (bool(earlier.gained) or earlier.gain > 0)
        has_settled = not keeps_more or kept_more_before
        holds_more = turn.gain > 0 and path.growth is None and self._ledger.live > self._most_live * _TOLERANCE
        if (is_higher or holds_more) and not is_explained:
            self.distrust()
        path.is_trusted = has_settled and (not is_surprise or (path.surprises > 1 and path.is_capped))
        path.turn, path.values, path.live, path.is_owed = turn, values, self._ledger.live, False
        for site, value in values.items():
            if type(value) is set:
                path.run.setdefault(site, set()).update(value)
            elif site not in path.run or value > path.run[site]:
                self._records[site] += site in path.run
                path.run[site] = value

    def news_in(self, path: Path, values: Watched) -> Optional[Set[Any]]:
        """The sites at which a turn has a larger number than any that has run. None if it is new in some other way."""
        records = set()
        for site, value in values.items():
            run = path.run.get(site)
            if run is None:
                return None
            if path.is_costly and self.indifferent.get(site, 0) > 0:
                path.is_owed = path.is_owed or value != path.values.get(site)
                continue
            if type(value) is set:
                may_matter = len(run) < _MOST_DISTINCT or self.indifferent.get(site, 0) < 0
                if may_matter and not value <= run:
                    return None
            elif value > run:
                records.add(site)
        return records

    def is_worth_a_turn(self, path: Path, site: Any, value: Any) -> bool:
        """For a record that the next turn does not match."""
        if self.indifferent.get(site, 0) > 1:
            stride = _STRIDE_IF_INDIFFERENT
        else:
            stride = 1 if self._records[site] < _EXACT_RECORDS else _STRIDE  # type: ignore[assignment]
        run = path.run[site]
        if isinstance(value, tuple):
            return any(new > old * stride for new, old in zip(value, run))
        return bool(value > run * stride if run >= 0 else (value * stride > run and value < 0) or stride == 1)
