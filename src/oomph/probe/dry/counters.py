"""Counts that a framework keeps, such as a step variable or the place in a stream. Skipped turns move them on."""

import weakref
from fractions import Fraction
from typing import Any, List, Optional, Tuple

from .readings import Sample, rate_of, value_at

_SAMPLES_KEPT = 24


class _Track:
    """How one counter moves in one loop. The rate is kept from pass to pass."""

    def __init__(self) -> None:
        self.of_pass: Any = None
        self.samples: List[Sample] = []
        self.rate: Optional[Fraction] = None


class Counters:
    """A counter is any object with a `count` that can be set. While that is None, it is left alone."""

    def __init__(self) -> None:
        self._all: Any = weakref.WeakKeyDictionary()  # for each, its track by loop

    def add(self, counter: Any) -> None:
        if counter not in self._all:
            self._all[counter] = {}

    def counts(self) -> List[Tuple[Any, int]]:
        pairs = [(counter, counter.count) for counter in list(self._all)]
        return [(counter, count) for counter, count in pairs if count is not None]

    def sample(self, loop: Any) -> None:
        """After a real turn."""
        for counter, count in self.counts():
            track = self._all[counter].setdefault(loop.name, _Track())
            if track.of_pass is not loop.samples:
                track.of_pass, track.samples = loop.samples, []
            track.samples = [*track.samples[-_SAMPLES_KEPT:], Sample(loop.turn, count, 0)]
            if len(track.samples) > 1:
                track.rate = rate_of(track.samples) or rate_of(track.samples[-3:])

    def advance(self, loop: Any, turns: int) -> None:
        for counter, count in self.counts():
            track = self._all[counter].get(loop.name)
            if track is not None and track.of_pass is loop.samples and track.rate is not None and track.rate > 0:
                last = track.samples[-1]
                counter.count = max(count, value_at(last, track.rate, last.turn + turns))
