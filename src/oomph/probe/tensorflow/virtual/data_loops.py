"""A loop over a data set inside tf.function, of which the first turns, the largest batch and the last are run.

AutoGraph makes it a scan, whose function is the body, and a reduction that keeps the scan's last state.
"""

from typing import Any, Iterator, List, NamedTuple, Sequence, Tuple

from ...dry.batches import END, extent_of, new_cut, survey_of
from ...dry.ledger import INPUTS
from .calls import Call
from .containers import buffers_in
from .control import Caller
from .hosted import next_batch
from .nodes import Library, Node, Unmodelled
from .real import Real, value_of
from .schedule import Task
from .tensors import Value, Variable

_FIRST_TURNS = 2


class _Body(NamedTuple):
    node: Node
    inputs: List[Value]  # the data set, the state, and what the function captured


def has_part_in(node: Node, inputs: Sequence[Value], program: Any) -> bool:
    if program is None or not node.operation.endswith("Dataset") or not inputs:
        return False
    if node.operation == "ScanDataset":
        return not node.attributes.get("use_default_device", True)
    has_variables = any(isinstance(value.content, Variable) for value in inputs)
    return isinstance(inputs[0].content, _Body) or (node.operation == "ReduceDataset" and has_variables)


def apply(call: Call, node: Node, inputs: List[Value], library: Library) -> Tuple[List[Any], Task]:
    body = inputs[0].content or _Body(node, inputs)
    if node.operation != "ReduceDataset":
        return [Value((), inputs[0].dtype, content=body)], call.task
    if body.inputs[0].tensor is None:
        raise Unmodelled("a loop over this kind of data set inside tf.function")
    name, count = body.node.attributes["f"], len(body.node.attributes["Tstate"])
    state, captured, run = body.inputs[1 : count + 1], body.inputs[count + 1 :], Caller(call, library)
    types = library.argument_types(name)[count : -len(captured) or None]
    sizes: List[int] = []
    for batch, follows_a_gap in _batches(call, body.inputs[0].tensor, types, sizes):
        if follows_a_gap:  # counters and sums are no longer what they would be
            state = [Value(value.shape, value.dtype, value.buffer, content=value.content) for value in state]
        call.task = run.last = call.barrier([run.last])
        results = run(name, [*state, *(_taken_in(call, tensor) for tensor in batch), *captured])
        state = results[:count]
        sizes.append(sum(value.size + sum(b.size for b in buffers_in(value.content)) for value in state))
        goes_on = results[-1].data if body.node is not node else None
        if goes_on is not None and not goes_on.all():
            break
    return state, run.last


def _taken_in(call: Call, tensor: Any) -> Value:
    value = value_of(tensor)
    buffer = value.place(call.task.device, call.origin(value.shape, value.dtype), INPUTS)
    if buffer is not None:
        call.task.makes.append((buffer, ()))
    call.batch.append(value.shape)
    return value


def _cardinality(real: Real, dataset: Any) -> int:
    """Negative if it is not known."""
    return int(real.run("DatasetCardinality", 1, [dataset], ())[0]._numpy())


def _batches(call: Call, dataset: Any, types: List[int], sizes: List[int]) -> Iterator[Tuple[Any, bool]]:
    """`sizes` are those of the state after each turn. While it grows, no turn is skipped."""
    real, place = call.real, call.node.source.place
    attributes = ("output_types", types, "output_shapes", [None] * len(types))
    iterator, *deleter = real.run("AnonymousIteratorV2", 2, [], attributes)
    real.run("MakeIterator", 0, [dataset, iterator], ())
    try:
        extents, steps = [], call.machine.steps
        while len(sizes) < _FIRST_TURNS or sizes[-1] > sizes[-2]:
            batch = next_batch(real, iterator, types)
            if batch is END:
                return
            extents.append(extent_of(batch))
            counts = steps.counts()
            yield batch, False
        cut = call.machine.run.loops.cuts.setdefault((place, "data set"), new_cut(len(sizes)))
        cut.update(is_training=call.updates_weights, is_rising=False, varies=cut["varies"] or len(set(extents)) > 1)
        survey = survey_of(lambda: next_batch(real, iterator, types), max(extents), cut, keeps_last=True)
        cut.update(turns=len(sizes) + len(survey.items), seen=max(cut["seen"], len(sizes) + survey.count))
        if survey.is_complete:
            cut.update(is_largest_seen=True, length=len(sizes) + survey.count)
        length = len(sizes) + survey.count if survey.is_complete else _cardinality(real, dataset)
        skipped = max(length - len(sizes) - len(survey.items), 0)
        for variable, count in steps.counts().items():
            variable.count = count + skipped * (count - counts.get(variable, count))
        for batch in survey.items:
            yield batch, survey.count > len(survey.items) or not survey.is_complete
    finally:
        real.run("DeleteIterator", 0, [iterator, *deleter], ())
