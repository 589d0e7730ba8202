"""Thins a long history to what a chart can show, without losing a peak."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

from oomph.model.report import Series

MOST_HISTORIES = 16
_POINTS_IN_ALL, _FEWEST_POINTS = 900, 240
_WEIGHT_OF_SIZE = 2  # against the 1 that each event has for happening at all


def points_for_each(histories: int) -> int:
    return max(_POINTS_IN_ALL // max(histories, 1), _FEWEST_POINTS)


def kept_indices(values: Sequence[int], most: int, at: Sequence[int] | None = None) -> list[int]:
    """Both ends, and the lowest and the highest of each stretch. Each is a real reading, never an average."""
    if len(values) <= most:
        return list(range(len(values)))
    at, stretches = at or range(len(values)), most // 2 - 1
    starts = [bisect_left(at, at[0] + (at[-1] - at[0]) * index // stretches) for index in range(stretches)]
    kept = {0, len(values) - 1}
    for start, end in pairwise([*dict.fromkeys(starts), len(values)]):
        part = values[start:end]
        kept |= {start + part.index(min(part)), start + part.index(max(part))}
    return sorted(kept)


class Stack:
    """Layers over time, from each event's layer and change in bytes. Those before `start` only set the scene.

    Events have no clock. A large one takes longer, as on a device, or a peak would be drawn thinner than a hair.
    """

    def __init__(self, changes: Sequence[tuple[str, int]], names: Iterable[str], most: int, start: int = 0) -> None:
        moved = [abs(change) for _, change in changes[start + 1 :]]
        usual = max(sum(moved) // max(len(moved) * _WEIGHT_OF_SIZE, 1), 1)
        self.positions = [0] * start + list(accumulate((1 + size // usual for size in moved), initial=0))
        totals = list(accumulate(change for _, change in changes))
        self.kept = [start + index for index in kept_indices(totals[start:], most, self.positions[start:])]
        self.at = tuple(self.positions[index] for index in self.kept)
        sizes, rows, done = dict.fromkeys(names, 0), [], 0
        for index in self.kept:
            for name, change in changes[done : index + 1]:
                sizes[name] += change
            rows.append(tuple(sizes.values()))
            done = index + 1
        columns = zip(sizes, zip(*rows, strict=True), strict=True)
        self.layers = tuple(Series(name, column) for name, column in columns if any(column))
