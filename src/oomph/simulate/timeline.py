"""One device's allocations, replayed: the peak, what was alive at it, and where a given room runs out."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from msgspec.structs import replace

from oomph.allocators.base import Allocator, OutOfMemory
from oomph.allocators.bfc import FIRST_REGIONS, BfcAllocator, rounded
from oomph.allocators.caching import CachingAllocator
from oomph.allocators.settings import settings_from
from oomph.model.dry_run import Mark, Origin, Record
from oomph.model.failure import Phase
from oomph.model.memory import STATE

_WORST_GROWTH = 4
_PRECISION = 0.02  # of the least room that will do
_LIMIT_STEP, _LIMITS_TRIED = 1.06, 24  # up to four times the tensors


class Alive(NamedTuple):
    size: int
    role: str
    origin: Origin
    is_projected: bool


class Shortage(NamedTuple):
    """The request that found no room."""

    mark: Mark
    origin: Origin
    requested: int
    allocated: int
    reserved: int


class Timeline:
    """On the CPU the allocator is left out, and bytes are counted as they were asked for."""

    def __init__(self, record: Record, device: int, is_gpu: bool) -> None:
        self.record, self.device, self.is_gpu = record, device, is_gpu
        self.is_bfc = record.allocator == "bfc"
        self.settings = settings = settings_from(record.allocator_settings) if is_gpu and not self.is_bfc else None
        self.peak = self.most_state = 0
        self.mark = record.marks[0]
        self.phases: dict[Phase, tuple[int, Mark]] = {}
        self._high_keys: dict[str, tuple[int, Mark]] = {}  # the block that made each phase, and the state, largest
        self._sizes: dict[int, int] = {}
        self.reserved_after: list[int] = []  # each event, where the allocator caches
        allocator = None if settings is None else CachingAllocator(**settings)
        size_of = rounded if is_gpu else int
        live = state = peak_key = 0
        for key, mark in self._events(allocator):
            block = record.blocks[abs(key) - 1]
            if key > 0:
                if allocator:
                    allocator.alloc(key, block.size)
                change = self._sizes[key] = allocator.allocated - live if allocator else size_of(block.size)
            else:
                if allocator:
                    allocator.free(-key)
                change = -self._sizes[-key]
            live += change
            if allocator:
                self.reserved_after.append(allocator.reserved)
            if block.role in STATE:
                state += change
                if state > self.most_state:
                    self.most_state, self._high_keys["state"] = state, (key, mark)
            if key > 0 and live > self.phases.get(mark.phase, (0,))[0]:
                self.phases[mark.phase] = (live, mark)
                self._high_keys[mark.phase] = (key, mark)
                if live > self.peak:
                    self.peak, self.mark, peak_key = live, mark, key
        self.reserved = allocator.peak_reserved if allocator else self.peak
        if is_gpu and self.is_bfc:
            self.reserved = self._pool_needed()
        self.alive = self._alive_at(peak_key)
        self.roles = Counter[str]()
        for found in self.alive:
            self.roles[found.role] += found.size

    def _events(self, allocator: Allocator | None = None) -> Iterator[tuple[int, Mark]]:
        blocks, marks, mark = self.record.blocks, iter(self.record.marks), self.record.marks[0]
        for key in self.record.trace:
            if not key:
                mark = next(marks)
                if mark.empties_cache and allocator:
                    allocator.empty_cache()
            elif blocks[abs(key) - 1].device == self.device:
                yield key, mark
                if allocator and key in self.record.workspaces:
                    allocator.borrow(self.record.workspaces[key])

    def changes(self) -> Iterator[tuple[int, int, Mark]]:
        """Each event's block, and by how much it changes what the tensors hold."""
        for key, mark in self._events():
            yield abs(key), self._sizes[key] if key > 0 else -self._sizes[-key], mark

    def _origin(self, key: int) -> Origin:
        return self.record.origins[self.record.blocks[key - 1].origin]

    def _alive_at(self, last: int) -> list[Alive]:
        keys: set[int] = set()
        for key, _ in self._events():
            keys.add(key) if key > 0 else keys.discard(-key)
            if key == last:
                break
        blocks, projections = self.record.blocks, self.record.projections
        return [Alive(self._sizes[k], blocks[k - 1].role, self._origin(k), k in projections) for k in sorted(keys)]

    def high_points(self) -> list[tuple[Mark, list[Alive]]]:
        """All that is alive at the peak of each phase, and where the model's state is largest."""
        return [(mark, self._alive_at(key)) for key, mark in sorted(dict(self._high_keys.values()).items())]

    def most_before(self, step: int) -> int:
        live = most = 0
        for _, change, mark in self.changes():
            if mark.step >= step:
                break
            live += change
            most = max(most, live)
        return most

    def within(self, room: int) -> int | Shortage:
        """The most that is reserved when the allocator can have only `room`, or where that fails."""
        if self.is_gpu and self.is_bfc:
            # Regions can be lost to growth even where one pool of the same size would do.
            is_plain = self.reserved * (_WORST_GROWTH if self.record.grows else 1) <= room
            found = self.reserved if is_plain else self._in_bfc(max(room, 0), self.record.grows, collects=True)
            return found if isinstance(found, Shortage) else min(self.reserved, room)
        if self.reserved <= room:
            return self.reserved
        if self.settings is not None:
            return self._replay(CachingAllocator(max(room, 0), **self.settings))
        live = 0
        for key, mark in self._events():
            size = self.record.blocks[abs(key) - 1].size
            if key > 0 and live + size > room:
                return Shortage(mark, self._origin(key), size, live, live)
            live += size if key > 0 else -size
        return self.peak

    @cached_property
    def least_room(self) -> int:
        """An allocator that is pressed gives back its cache, which with no limit can be many times the tensors."""
        if self.settings is None:
            return self.reserved
        low, step = self.peak, int(_PRECISION * self.peak) + 1
        while isinstance(self.within(low + step), Shortage):
            low, step = low + step, 2 * step
        high = min(low + step, self.reserved)
        while high - low > _PRECISION * high + 1:
            middle = (low + high) // 2
            low, high = (middle, high) if isinstance(self.within(middle), Shortage) else (low, middle)
        return high

    @cached_property
    def certain(self) -> "Timeline":
        """Without the tensors whose sizes are only bounds."""
        record = self.record
        bounded = {key for key in record.bounded if key and record.blocks[key - 1].role not in STATE}
        if not bounded:
            return self
        marks = record.marks
        if not any(note.kind == "number" for note in record.notes):
            marks = [replace(mark, has_made_up_size=False) if mark.has_made_up_size else mark for mark in marks]
        rest = replace(record.without(bounded), bounded=[], marks=marks, most_with_scratch=0)
        return Timeline(rest, self.device, self.is_gpu)

    def _replay(self, allocator: Allocator) -> int | Shortage:
        for key, mark in self._events(allocator):
            if key < 0:
                allocator.free(-key)
                continue
            size = self.record.blocks[key - 1].size
            try:
                allocator.alloc(key, size)
            except OutOfMemory as error:
                return Shortage(mark, self._origin(key), size, error.allocated, error.reserved)
        return allocator.peak_reserved

    def _in_bfc(self, limit: int, grows: bool, collects: bool) -> int | Shortage:
        """How regions fall differs from run to run, with the order of small requests. Any way may fail."""
        for first in FIRST_REGIONS if grows else FIRST_REGIONS[:1]:
            found = self._replay(BfcAllocator(limit, grows, collects, first_region=first))
            if isinstance(found, Shortage):
                break
        return found

    def _pool_needed(self) -> int:
        """BFC takes the whole card, or regions that double, so what it holds says little. This is what it must have."""
        found = self._replay(BfcAllocator())
        assert isinstance(found, int)
        return found

    def limit_needed_on_the_cpu(self) -> int:
        """There BFC always grows and never gives back, so a larger limit can fail where a smaller one works."""
        limits = [int(self.peak * _LIMIT_STEP**power) for power in range(_LIMITS_TRIED)]
        for index in reversed(range(_LIMITS_TRIED - 1)):
            if isinstance(self._in_bfc(limits[index], grows=True, collects=False), Shortage):
                return limits[index + 1]
        return self.peak
