"""Queues that the job's own threads fill, and that nothing closes.

Making a batch can take seconds, and fifty of them can fill the RAM. So once enough have been seen, the largest is
served again, and the threads are held back.
"""

import sys
import threading
from typing import Any, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from ...core import sites
from ...dry.batches import Reading, extent_of
from ...dry.session import DryRun
from .iterators import DEQUEUES, has_open_shapes

_ENOUGH_IF_FIXED = 2  # batches
_POLL_SECONDS = 0.2
_WAITS_FOR_THREADS = ("join", "patient_join", "_shutdown")


def queue_operations_among(operations: Iterable[Any]) -> List[Any]:
    return [op for op in operations if op.type in DEQUEUES or op.type.startswith("QueueEnqueue")]


class _Dequeue:
    """What one operation has been given."""

    def __init__(self) -> None:
        self.reading = Reading()
        self.largest: List[Any] = []
        self.is_enough = False


class FilledQueues:
    def __init__(self, run: DryRun) -> None:
        self._run = run
        self._dequeues: Dict[Any, _Dequeue] = {}
        self._filled_by_main: Set[Any] = set()
        self._repeating: Set[Any] = set()
        self._is_main_waiting = False

    def repeated(self, operations: Sequence[Any]) -> List[Tuple[Any, Any]]:
        """Before a real run: the outputs that need not be read, each with its value."""
        if not _is_main():
            return []
        self._filled_by_main.update(_queue_of(op) for op in operations if op.type not in DEQUEUES)
        done = [op for op in operations if op in self._dequeues and self._dequeues[op].is_enough]
        self._is_main_waiting = len(done) < len(operations)
        return [pair for op in done for pair in zip(op.outputs, self._dequeues[op].largest)]

    def note(self, operations: Sequence[Any], results: Dict[str, Any]) -> None:
        """After a real run, with what it gave by name."""
        if not _is_main():
            return
        self._is_main_waiting = False
        for op in operations:
            if op.type in DEQUEUES and all(tensor.name in results for tensor in op.outputs) and self._is_endless(op):
                self._add(op, [results[tensor.name] for tensor in op.outputs])

    def _is_endless(self, dequeue: Any) -> bool:
        queue = _queue_of(dequeue)
        is_closed = any("Close" in user.type for user in queue.outputs[0].consumers())
        return queue.type.endswith("QueueV2") and not is_closed and queue not in self._filled_by_main

    def _add(self, op: Any, batch: List[Any]) -> None:
        seen = self._dequeues.setdefault(op, _Dequeue())
        if seen.is_enough:
            return
        seen.largest = max(seen.largest, batch, key=extent_of) if seen.largest else batch
        may_read = seen.reading.add(batch, varies=True)
        seen.is_enough = not may_read if has_open_shapes(op) else seen.reading.count >= _ENOUGH_IF_FIXED
        if seen.is_enough:
            self._repeating.add(_queue_of(op))
        if seen.is_enough and has_open_shapes(op):
            self._run.note("gap", f"the batches in a queue may vary in size, and only {seen.reading.count} were read")

    def holds_back(self, operations: Sequence[Any], session: Any) -> bool:
        """Whether this is another thread's run that only fills such a queue. It waits, as at a full one, unless the
        main thread may be waiting for it."""
        fills = [op for op in operations if op.type not in DEQUEUES and _queue_of(op) in self._repeating]
        if _is_main() or not fills or len(fills) < len(operations):
            return False
        while not (self._is_main_waiting or session._closed or _is_main_joining()):
            threading.Event().wait(_POLL_SECONDS)
        readers = (user for op in fills for user in _queue_of(op).outputs[0].consumers() if user.type in DEQUEUES)
        is_needed = any(user not in self._dequeues or not self._dequeues[user].is_enough for user in readers)
        return not (is_needed and self._is_main_waiting)


def _queue_of(operation: Any) -> Any:
    return operation.inputs[0].op


def _is_main() -> bool:
    return threading.current_thread() is threading.main_thread()


def _is_main_joining() -> bool:
    frame: Optional[Any] = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and not sites.is_users(frame.f_code.co_filename):
        if frame.f_code.co_name in _WAITS_FOR_THREADS:
            return True
        frame = frame.f_back
    return False
