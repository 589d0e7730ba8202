"""Answers a call that only repeats one of the same program and shapes, as each batch of a prediction does.

A call that changes a variable or uses the host is always walked, and so is one made with more memory in use.
"""

import weakref
from typing import Any, Hashable, List, NamedTuple, Optional, Sequence, Tuple

from ...dry.ledger import Ledger
from .calls import Call
from .nodes import Program
from .tensors import Value

_WALKS_FIRST = 3
_MOST_SETTINGS = 16  # floats, which may set a size. More than that are data
_SLACK = 1000  # memory may have grown by this part of the peak


class _Answer(NamedTuple):
    key: Hashable
    walks: int
    live: int
    call: Tuple[int, int]
    rise: int
    results: List[Any]  # each a shape, a type, and its buffer's device, origin and role if it has one


def _key_of(value: Value) -> Hashable:
    data = value.data
    is_a_setting = data is not None and (data.size <= _MOST_SETTINGS or not value.dtype.is_floating)
    return value.shape, id(value.content), hash(data.tobytes()) if is_a_setting else None


class Repeats:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._answers: Any = weakref.WeakKeyDictionary()  # by program

    def forget(self) -> None:
        """A variable has changed."""
        self._answers.clear()

    def learn(self, program: Program, arguments: Sequence[Value], call: Call, results: List[Value], live: int) -> None:
        """`live` is the memory that was in use before the call."""
        given = {value.buffer for value in arguments}
        are_fresh = all(
            not value.is_known
            and value.content is None
            and not (value.buffer and (value.buffer.is_pinned or value.buffer in given))
            for value in results
        )
        if call.is_plain_evaluation and are_fresh and not any(value.dtype.name == "string" for value in arguments):
            key, before = tuple(map(_key_of, arguments)), self._answers.get(program)
            outline = [
                (v.shape, v.dtype, v.buffer and (v.buffer.device, v.buffer.origin, v.buffer.role)) for v in results
            ]
            self._answers[program] = _Answer(
                key,
                before.walks + 1 if before and before.key == key else 1,
                live,
                self._ledger.call,
                self._ledger.high - live,
                outline,
            )

    def answer(self, program: Program, arguments: Sequence[Value]) -> Optional[List[Value]]:
        ledger, known = self._ledger, self._answers.get(program)
        if known is None or known.walks < _WALKS_FIRST or (ledger.live - known.live) * _SLACK > ledger.most:
            return None
        if known.key != tuple(map(_key_of, arguments)):
            return None
        ledger.work, ledger.call = ledger.work + 1, known.call
        ledger.high = max(ledger.high, ledger.live + known.rise)  # a loop compares its turns by this
        results = [Value(shape, dtype) for shape, dtype, _ in known.results]
        for value, (_, _, placing) in zip(results, known.results):
            buffer = value.place(*placing) if placing else None
            if buffer is not None:
                buffer.allocate(ledger)
        return results
