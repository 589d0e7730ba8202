"""A session's iterators and queues, as streams that can be read ahead and skipped."""

import threading
from typing import Any, Callable, Dict, Iterable, List, Sequence, Tuple

from ...dry.batches import END
from ...dry.streams import Findings, Stream
from . import compat
from .datasets import FINDINGS
from .hosted import may_vary

DEQUEUES = ("QueueDequeueV2", "QueueDequeueManyV2", "QueueDequeueUpToV2")


def has_open_shapes(read: Any) -> bool:
    return may_vary([None if tensor.shape.ndims is None else tensor.shape.as_list() for tensor in read.outputs])


def streams_among(operations: Iterable[Any], targets: Sequence[Any]) -> List[Any]:
    """A queue is one only if threads fill it, since reading it ahead would otherwise wait for ever."""
    operations = list(operations)
    if any("Enqueue" in operation.type for operation in operations):
        return []
    waited_for = {*targets, *(control for operation in operations for control in operation.control_inputs)}
    return [
        read
        for read in operations
        if read.type == "IteratorGetNext"
        or (read.type in DEQUEUES and has_open_shapes(read) and read.graph.get_collection("queue_runners"))
        if read not in waited_for
        and read._control_flow_context is None
        and all(tensor.dtype.name != "variant" for tensor in read.outputs)  # which cannot be fetched
    ]


def starts_among(operations: Iterable[Any]) -> List[Any]:
    return [operation for operation in operations if operation.type == "MakeIterator"]


class Iterators:
    def __init__(self, loops: Any, fetch: Callable[[List[Any], Dict[Any, Any]], Any]) -> None:
        """`fetch` runs the real session."""
        self._loops, self._fetch = loops, fetch
        self._streams: Dict[Any, Stream] = {}  # by the operation that makes the iterator
        self._findings: Dict[Any, Findings] = {}
        self._handles: Dict[bytes, Any] = {}

    def note(self, starts: List[Any], feeds: Dict[Any, Any], results: Iterable[Tuple[Any, Any]]) -> None:
        """After a real run."""
        for start in starts:
            iterator = start.inputs[1].op
            findings = getattr(start, FINDINGS, None) or Findings()
            if feeds:  # its data may be other data now
                findings.forget()
            self._findings[iterator] = findings
            if iterator in self._streams:
                self._streams[iterator].restart(findings)
        for tensor, result in results:
            if tensor.op.type == "IteratorToStringHandle":
                self._handles[_text(result)] = tensor.op.inputs[0].op

    def take(self, reads: List[Any], feeds: Dict[Any, Any]) -> List[Tuple[Any, Any]]:
        """Each output of these operations, with its value."""
        if threading.current_thread() is not threading.main_thread():
            return []
        taken: List[Tuple[Any, Any]] = []
        for read in reads:
            batch = self._stream(read, feeds).take()
            if batch is END:
                raise compat.errors.OutOfRangeError(read.node_def, read, "End of sequence")
            taken += zip(read.outputs, batch)
        return taken

    def _stream(self, read: Any, feeds: Dict[Any, Any]) -> Stream:
        iterator, fetch = read.inputs[0].op, self._fetch
        if iterator.type.startswith("IteratorFromStringHandle"):
            fed = [value for key, value in feeds.items() if compat.fed_tensor(key) is iterator.inputs[0]]
            iterator = self._handles.get(_text(fed[0]), _text(fed[0])) if fed else iterator
        needed = {key: value for key, value in feeds.items() if not compat.fed_tensor(key).shape.ndims}

        def read_on() -> Any:
            try:
                return fetch(list(read.outputs), needed)
            except compat.errors.OutOfRangeError:
                return END

        if iterator not in self._streams:
            findings = self._findings.get(iterator) or getattr(iterator, FINDINGS, None) or Findings()
            self._streams[iterator] = Stream(self._loops, read_on, findings, has_open_shapes(read))
        self._streams[iterator].read = read_on
        return self._streams[iterator]


def _text(value: Any) -> bytes:
    text = compat.numpy.asarray(value, object).item()
    return text if isinstance(text, bytes) else str(text).encode()
