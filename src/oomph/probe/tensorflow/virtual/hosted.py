"""Operations that really run, on the host: the input pipeline, handles and text."""

import weakref
from typing import Any, List, Sequence

from ...dry.batches import END
from ...dry.ledger import HOST, INPUTS
from ...dry.streams import Findings, Stream, Unread
from . import compat
from .calls import Call
from .datasets import FINDINGS
from .nodes import Node, Unmodelled
from .real import Real, is_for_the_host, value_of
from .shapes import is_whole
from .tensors import Value, Variable

READS = ("IteratorGetNext", "IteratorGetNextSync", "IteratorGetNextAsOptional")
_FEED = "_oomph_feed"
_MOST_REMEMBERED = 32  # sets of arguments, for one Python function


def apply(call: Call, node: Node, inputs: List[Value]) -> List[Value]:
    """Nothing, for an operation of the model's. A result of the model's that gets here is made up."""
    operation, types = node.operation, node.output_types()
    kinds = {kind.name for kind in (*types, *(value.dtype for value in inputs))}
    if not is_for_the_host(operation) and not kinds & {"resource", "variant", "string"}:
        return []
    call.uses_the_host = True
    is_known = all(value.is_known or isinstance(value.content, Variable) for value in inputs)
    if operation.endswith("Summary") and not (is_known and operation.startswith("Write")):
        return [Value((), kind) for kind in types] or [Value((), compat.dtypes.bool)]
    if operation == "ReduceDataset" and any(isinstance(value.content, Variable) for value in inputs):
        raise Unmodelled("Dataset.reduce with a model's variables, outside tf.function")
    if any(value.dtype.name in ("resource", "variant") and value.tensor is None for value in inputs):
        return call.computed(node, inputs) or [Value((), compat.dtypes.bool)]
    call.machine.steps.share(inputs)
    if "PyFunc" in operation and not is_known:
        results = _python_results(call, node, inputs)
    else:
        results = (_read if operation in READS else _really)(call, node, inputs)
    is_from_pipeline = "GetNext" in operation or operation == "OptionalGetValue"
    if not is_known and "PyFunc" in operation and any(value.shape for value in results):
        call.note("shape", "the results of a Python function that was given made-up values")
    for value in results:
        buffer = value.place(HOST, call.origin(value.shape, value.dtype), INPUTS)
        if buffer is not None:
            call.task.makes.append((buffer, ()))
        if not is_known and value.dtype.name not in ("resource", "variant"):
            value.made_by_python = value.tensor if "PyFunc" in operation else None
            value.data = value.tensor = None
    if is_from_pipeline and any(value.shape for value in results):
        call.batch += [value.shape for value in results]
        call.machine.prefetch(results)
    return results or [Value((), compat.dtypes.bool)]


def _really(call: Call, node: Node, inputs: List[Value]) -> List[Value]:
    return call.real.execute(node, inputs, call.machine.devices.real_name(call.task.device))


def _python_results(call: Call, node: Node, inputs: List[Value]) -> List[Value]:
    """Of a Python function that is given made-up values. A detector's can take a second, so it is not called again once
    it has twice given the same shapes for the same arguments."""
    given = [_as_first_made(call, value) for value in inputs]
    if any(value.data is None and value.tensor is not None for value in inputs):
        return _really(call, node, given)
    key = tuple((value.shape, value.data is not None and hash(value.data.tobytes())) for value in inputs)
    seen = node.results_given.setdefault(key, [])
    if len(seen) == 2 and [t.shape for t in seen[0]] == [t.shape for t in seen[1]]:
        return [value_of(tensor) for tensor in seen[1]]
    results = _really(call, node, given)
    if len(seen) < 2 and len(node.results_given) <= _MOST_REMEMBERED:
        seen.append([value.tensor for value in results])
    return results


def _as_first_made(call: Call, value: Value) -> Value:
    """What one Python function has given, the next gets unchanged, since it may check it."""
    tensor = value.made_by_python
    if tensor is None:
        return value
    return value_of(call.real.convert(tensor.numpy().reshape(value.shape), value.dtype))


def may_vary(shapes: Sequence[Any]) -> bool:
    """Most pipelines leave the batch's own side open, for the sake of a short last one."""
    return not all(shape is not None and is_whole(shape[1:]) for shape in shapes)


def next_batch(real: Real, iterator: Any, types: Sequence[int]) -> Any:
    attributes = ("output_types", list(types), "output_shapes", [None] * len(types))
    try:
        return real.run("IteratorGetNext", len(types), [iterator], attributes, iterator.device)
    except compat.errors.OutOfRangeError:
        return END


def _read(call: Call, node: Node, inputs: List[Value]) -> List[Value]:
    iterator, real, types = inputs[0].tensor, call.real, node.attributes["output_types"]
    loops, varies = call.machine.run.loops, may_vary(node.attributes["output_shapes"])
    feed: Any = getattr(iterator, _FEED, None)
    if feed is None:
        reference, findings = weakref.ref(iterator), getattr(iterator, FINDINGS, None) or Findings()
        if call.machine.devices.has_several_gpus:  # to read one replica's share alone would wait on the others for ever
            feed = Unread(loops, varies)
        else:
            feed = Stream(loops, lambda: next_batch(real, reference(), types), findings, varies)
        setattr(iterator, _FEED, feed)
    if isinstance(feed, Unread):
        results = _really(call, node, inputs)
        feed.note(results)
        return results
    batch = feed.take()
    if node.operation.endswith("AsOptional"):
        if batch is END:
            batch = real.run("OptionalNone", 1, [], ())
        else:
            batch = real.run("OptionalFromValue", 1, batch, ("Toutput_types", list(types)))
    elif batch is END:
        raise compat.errors.OutOfRangeError(None, None, "End of sequence")
    return [value_of(tensor) for tensor in batch]
