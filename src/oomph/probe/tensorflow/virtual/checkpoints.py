"""Saving and restoring. Only small tensors are really written or read, such as the step counter."""

from typing import List, Sequence

from ...dry.ledger import HOST
from . import compat
from .calls import Call
from .compat import numpy
from .nodes import Node
from .real import is_worth_knowing, value_of_array
from .tensors import Value
from .variables import UNREAD


def save(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    """The file has to exist, for the job to find it again."""
    call.saves = True
    prefix, names, slices, *values = inputs
    kept = [index for index, value in enumerate(values) if value.data is not None]
    if all(value.data is not None for value in inputs[:3]):
        types = {"dtypes": [values[index].dtype.as_datatype_enum for index in kept] + [names.dtype.as_datatype_enum]}
        lists = [
            value_of_array([*column.data[kept], last], names.dtype) for column, last in ((names, b"-"), (slices, b""))
        ]
        filler = value_of_array(b"", names.dtype)
        call.machine.saved_shapes.update(zip(names.data, (value.shape for value in values)))
        small = Node(node.name, node.operation, types, node.source, None)
        call.real.execute(small, [prefix, *lists, *(values[index] for index in kept), filler])
    return []


def restore(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    shapes, read = compat.checkpoint_shapes(inputs[0].data.item())
    results = []
    for name, part, dtype in zip(inputs[1].data, inputs[2].data, node.output_types()):
        is_there = not part and name.decode() in shapes
        shape = shapes[name.decode()] if is_there else call.machine.saved_shapes.get(name)
        value = call.make(tuple(shape or ()), dtype, device=HOST)
        if shape is None:
            value.content = UNREAD
        elif is_there and is_worth_knowing(value.shape, dtype) and not (shape and dtype.is_floating):
            value.data = numpy.asarray(read(name.decode()), object if dtype.name == "string" else None)
        results.append(value)
    return results
