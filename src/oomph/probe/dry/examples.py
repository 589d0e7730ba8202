"""Finds the largest batches of a data set that can be indexed, by reading as little of it as will show them.

Examples go through the job's own code, so its truncation, resizing and padding all count.
"""

import heapq
import statistics
from typing import Any, Callable, Dict, Iterable, List, NamedTuple, Optional, Sequence

from .batches import Extent, Reading, extent_of, new_cut
from .raw_sizes import Column, columns_of

_TOP, _TOP_OF_A_PROXY, _SPREAD, _REDRAWS = 2, 24, 6, 4
_RECURRENCES = 8  # of the longest side, after which it is taken for the job's own cap


class Request(NamedTuple):
    """A batch that can be loaded again. The seed gives its random transforms the same draws."""

    indices: Any
    seed: int


class Examples:
    """`load` makes a batch of a request, and `batches` gives the lists of indices of one pass."""

    def __init__(self, dataset: Any, load: Callable[[Request], Any], batches: Callable[[], Iterable[Any]]) -> None:
        self._dataset, self._load, self._batches = dataset, load, batches
        self._count = len(dataset)
        self._alone: Dict[int, Extent] = {}
        self._read: Dict[str, Any] = {}  # the fullest and the longest batch, with their extents
        self.facts: Dict[str, Any] = dict(new_cut(0), total=self._count, unit="examples")

    def largest(self, is_shuffled: bool, varies: bool, suspects: Iterable[int], operations: Any) -> List[Request]:
        """`suspects` are examples that the data set's code treats specially."""
        columns = [column for column in columns_of(self._dataset, self._count) if len(column.sizes) == self._count]
        spread = sorted({index * (self._count - 1) // _SPREAD for index in range(_SPREAD + 1)})
        for index in (*spread, *suspects, *(index for column in columns for index in _extremes(column, _TOP))):
            self._size_of(index)
        is_random = any(self._extent(Request([0, 0], seed)) != self._alone[0] for seed in range(1, _REDRAWS))
        varies = self.facts["varies"] = varies or is_random or len(set(self._alone.values())) > 1
        has_data = any(column.is_data for column in columns)
        if not varies and has_data:
            return []  # examples of the largest and the smallest raw size come out alike
        guide = None if is_random or not varies else self._guide(columns, spread)
        if guide is None:
            self._read_through(is_shuffled, has_data or is_random, operations)
        else:
            self.facts.update(is_largest_seen=True, seen=self._count)
        if self.facts["varies"]:
            self._read_around_the_longest(guide, is_shuffled)
            self.facts["longest"] = self._read["longest"][0][0]
        requests = [request for _, request in self._read.values()] if self.facts["varies"] else []
        return requests[:1] if requests and requests[0] == requests[-1] else requests

    def _extent(self, request: Request) -> Extent:
        return extent_of(self._load(request))

    def _size_of(self, index: int) -> Extent:
        if index not in self._alone:
            self._alone[index] = self._extent(Request([index, index], 0))  # some collators need an even batch
        return self._alone[index]

    def _guide(self, columns: List[Column], spread: List[int]) -> Optional[Column]:
        """The column whose sizes put the examples in the order of what they become."""
        for column in sorted(columns, key=lambda column: not column.is_data):
            if not column.is_whole or max(column.sizes) == min(column.sizes):
                continue
            ranked = [
                self._alone[index] for index in sorted(self._alone, key=lambda i: (column.sizes[i], self._alone[i]))
            ]
            ties = len({column.sizes[index] for index in self._alone}) < len(set(ranked))
            if ranked == sorted(ranked) and not ties:
                return column
            if column.is_data:  # a proxy, such as letters for tokens
                usual = statistics.median_high(self._size_of(index) for index in spread)
                top = [self._size_of(index) for index in _extremes(column, _TOP_OF_A_PROXY)[:-1]]
                if min(top) >= usual and max(top) == max(self._alone.values()) and max(top) > min(ranked):
                    return column
        return None

    def _offer(self, request: Request) -> Any:
        batch = self._load(request)
        extent = extent_of(batch)
        for name, measure in (("fullest", extent), ("longest", extent[::-1])):
            if name not in self._read or measure > self._read[name][0]:
                self._read[name] = (measure, request)
        return batch

    def _read_through(self, is_shuffled: bool, may_be_capped: bool, operations: Callable[[], int]) -> None:
        reading, facts, sides, first = Reading(operations), self.facts, [], None
        for number, indices in enumerate(self._batches()):
            facts["seen"] += len(indices)
            first = first or indices
            if is_shuffled:  # in another pass, the last few are in a full batch
                indices = [*indices, *first[len(indices) :]]
            batch = self._offer(Request(indices, number))
            sides.append(extent_of(batch)[1])
            facts["varies"] = facts["varies"] or (sides[-1] != sides[0] and len(indices) == len(first))
            longest = (
                max(max(sides), *(side for _, side in self._alone.values())) if len(sides) % _RECURRENCES == 0 else None
            )
            is_capped = may_be_capped and sides.count(longest) >= max(_RECURRENCES, len(sides) // 16)  # type: ignore[arg-type]
            if is_capped or not reading.add(batch, facts["varies"]):
                facts["is_largest_seen"] = is_capped or facts["seen"] >= self._count
                return
            del batch
        facts["is_largest_seen"] = True

    def _read_around_the_longest(self, guide: Optional[Column], is_shuffled: bool) -> None:
        longest = max(self._alone, key=lambda index: self._alone[index][::-1])
        if guide is None and self.facts["seen"] >= self._count:
            return
        batches = list(self._batches())
        chosen = [next((batch for batch in batches if longest in batch), batches[0])]
        if guide is not None:
            size = guide.sizes.__getitem__
            chosen.append(max(batches, key=lambda batch: max(map(size, batch)) * len(batch)))
            chosen.append(max(batches, key=lambda batch: sum(map(size, batch))))
        if is_shuffled:
            full = max(chosen[::-1] + batches[:1], key=len)
            chosen = [full if longest in full else [longest, *full[1:]]]
        for indices in chosen:
            self._offer(Request(indices, 0))


def _extremes(column: Column, count: int) -> Sequence[int]:
    """The largest few, and then the smallest."""
    size, indices = column.sizes.__getitem__, range(len(column.sizes))
    return [*heapq.nlargest(count, indices, key=size), min(indices, key=size)]
