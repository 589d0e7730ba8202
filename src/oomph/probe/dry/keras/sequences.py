"""A Sequence or a PyDataset: batches that can be read in any order, and that may change between epochs."""

import contextlib
import itertools
from typing import Any, Iterator, List, Optional

from ...core.sites import attributes_of
from ..batches import END, extent_of, shapes_in, without_waiting
from ..raw_sizes import columns_of
from ..streams import Findings, Stream, loading

_SPREAD = 6


def batches_in(sequence: Any) -> Optional[int]:
    """None if it has no end."""
    return sequence.num_batches if hasattr(type(sequence), "num_batches") else len(sequence)


class Epochs:
    """What is known of one sequence. As a counter, it really ends each epoch that is skipped."""

    def __init__(self, loops: Any, sequence: Any) -> None:
        self._loops, self.sequence = loops, sequence
        self.findings, self.ended = Findings(), 0
        self.passed_over: List[Any] = []  # the largest batch of the skipped epochs
        self._glances = Findings()
        self._fullest = ((0, 0), 0)  # batch's extent, and minus its index
        self._settings, self._length = self._plain_attributes(), batches_in(sequence)
        loops.counters.add(self)

    @property
    def count(self) -> int:
        return self.ended

    @count.setter
    def count(self, ended: int) -> None:
        for _ in range(ended - self.ended):
            self.end_epoch(is_skipped=True)
        self.ended = ended

    def end_epoch(self, is_skipped: bool) -> None:
        with loading(self._loops):
            if is_skipped:
                getattr(self.sequence, "on_epoch_begin", int)()
                self.glance()
            self.sequence.on_epoch_end()

    def _plain_attributes(self) -> List[Any]:
        values = list(attributes_of(self.sequence).values())
        return [value for value in values if type(value) in (int, float, bool, str)] + shapes_in(
            [value for value in values if hasattr(type(value), "shape")]
        )

    def glance(self) -> None:
        """At an epoch that is not run, if the sequence has changed itself."""
        settings = self._plain_attributes()
        length = batches_in(self.sequence)
        if settings != self._settings and self._glances.may_read and length != 0:
            index = -self._fullest[1]
            self._settings, batch = settings, self.sequence[index if length is None else min(index, length - 1)]
            self._glances.offer(batch, may_vary=False)
            self.passed_over = [max([*self.passed_over, batch], key=extent_of)]

    def survey(self, length: int) -> bool:
        """Returns whether every batch has been read. Those likeliest to be the largest come first."""
        findings = self.findings
        if length != self._length:
            self._length = length
            findings.forget()
        if findings.seen and not findings.varies:
            return findings.is_whole
        spread = [number * (length - 1) // _SPREAD for number in range(_SPREAD + 1)]
        likeliest = dict.fromkeys([*spread, *self._loops.suspects(self.sequence), *self._with_longest_rows(length)])
        rest = (index for index in range(length) if index not in likeliest)
        with loading(self._loops), without_waiting():
            for index in itertools.chain(likeliest, rest):
                if index not in likeliest and not findings.may_read:
                    return findings.is_whole
                batch = self.sequence[index]
                findings.offer(batch, may_vary=True)
                self._fullest = max(self._fullest, (extent_of(batch), -index))
        findings.is_whole = True
        return True

    def _with_longest_rows(self, length: int) -> Iterator[int]:
        """The batches that have the largest examples, going by the lists that it holds and its order of them."""
        held = [value for value in attributes_of(self.sequence).values() if hasattr(type(value), "__len__")]
        for count in {_length_or_zero(value) for value in held}:
            columns = columns_of(self.sequence, count) if count >= length else []
            orders = [column.sizes for column in columns if not column.is_data and max(column.sizes) == count - 1]
            for column in columns:
                if column.is_data:
                    row = max(range(count), key=column.sizes.__getitem__)
                    for place in (row, *(list(order).index(row) for order in orders if row in order)):
                        for rows in (count // length, -(-count // length)):
                            yield min(place // rows, length - 1)


def _length_or_zero(value: Any) -> int:
    with contextlib.suppress(Exception):  # an array with no dimensions, say
        return len(value)
    return 0


class SequenceFeed(Stream):
    """With `is_endless` it goes round and round. With `ends_epochs` it tells the sequence so, as an enqueuer does."""

    def __init__(self, loops: Any, epochs: Epochs, is_endless: bool = False, ends_epochs: bool = False) -> None:
        self._epochs, self._ends_epochs, self._index = epochs, ends_epochs, 0
        length = None if is_endless else batches_in(epochs.sequence)
        super().__init__(loops, lambda: END, epochs.findings, may_vary=True, length=length)

    @property
    def count(self) -> Optional[int]:
        return self._place

    @count.setter
    def count(self, place: int) -> None:
        moves, self._place = place - self._place, place
        self._index = max(self._index + moves, 0)
        self._read = place  # nothing is ever left unread
        if self.length is not None:
            self.left = max(self.length - place, 0)
            return
        sequence, is_skipped = self._epochs.sequence, False
        while 0 < (batches_in(sequence) or 0) <= self._index:
            self._index -= batches_in(sequence) or 0
            if self._ends_epochs:
                self._epochs.end_epoch(is_skipped or moves > (batches_in(sequence) or 0) - 1 > 0)
            is_skipped = True

    def _batch(self) -> Any:
        if self._epochs.passed_over:
            return self._epochs.passed_over.pop()
        with loading(self._loops):
            return self.waiting.popleft() if self.waiting else self._epochs.sequence[self._index]

    def serve_largest(self, most: Optional[int], times: int) -> None:
        self._findings.compare(self._shapes or [])
        length = batches_in(self._epochs.sequence)
        self._serve(self._epochs.survey(length or (self._index + (most or _SPREAD) + 1)), times)
        self.facts["total"] = length
