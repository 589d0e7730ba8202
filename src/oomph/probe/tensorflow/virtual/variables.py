"""Operations on variables, of both kinds: TensorFlow 1's references, and resources."""

from typing import Any, List, Optional, Sequence

from ...dry.ledger import ACTIVATIONS, OPTIMIZER, PARAMETERS
from . import compat
from .calls import Call
from .compat import numpy
from .nodes import UPDATE, Node, Unmodelled
from .shapes import is_whole
from .steps import is_a_step_of
from .tensors import Value, Variable

DECLARATIONS = ("Variable", "VariableV2", "VarHandleOp", "TemporaryVariable")
_WORTH_COPYING = 64 << 10  # bytes
_SIGNS = {"AssignAdd": 1, "AssignAddVariableOp": 1, "AssignSub": -1, "AssignSubVariableOp": -1}


def declare(node: Node, device: int) -> Variable:
    shape, dtype, source = node.attributes["shape"], compat.dtypes.as_dtype(node.attributes["dtype"]), node.source
    name = compat.as_text(node.attributes.get("debug_name") or node.name).rstrip("/")
    # A slot is named after its weight, and a weight after its layer.
    module = source.module or "/".join(name.split("/")[: -2 if source.kind == UPDATE else -1])
    origin = (source.place, module, name, (), dtype.name)
    role = ACTIVATIONS if node.operation == "TemporaryVariable" else OPTIMIZER if source.kind == UPDATE else PARAMETERS
    return Variable(tuple(shape) if is_whole(shape) else None, dtype, origin, role, device)


def is_taken_by(node: Node, position: int) -> bool:
    """Whether an operation gets a reference variable itself, or only what it holds."""
    inputs = node.definition.input_arg
    return position < len(inputs) and bool(inputs[position].is_ref)


def read(call: Call, variable: Variable) -> Value:
    if variable.value is None:
        if variable.shape is None:
            raise Unmodelled("a variable that is read before it has a shape")
        variable.keep(call.make(variable.shape, variable.dtype, device=variable.device), call.ledger)
    assert variable.value
    call.reads_weights = call.reads_weights or (variable.dtype.is_floating and variable.role == PARAMETERS)
    call.task.read(variable.value.buffer)
    return call.machine.steps.read(variable)


def _assign(call: Call, variable: Variable, value: Value, is_resource: bool) -> None:
    old, buffer = variable.value, value.buffer
    if old is not None:
        call.task.read(old.buffer)
    shape = value.shape if value.content is not UNREAD or variable.shape is None else variable.shape
    if is_resource and buffer is not None and not buffer.is_pinned and buffer.device == variable.device:
        kept = value
    elif old is not None and old.shape == shape:
        kept = Value(shape, value.dtype, old.buffer, value.data)
    else:
        kept = call.make(shape, value.dtype, [value], variable.device)
        kept.data = value.data
    variable.keep(kept, call.ledger)
    call.assigned.append(variable)


def _copy_if_shared(call: Call, variable: Variable, old: Value) -> None:
    """A resource is changed in place only if no tensor that was read from it is still in use."""
    assert variable.value
    changed = call.make(old.shape, old.dtype, [old], variable.device)
    changed.data = variable.value.data
    variable.keep(changed, call.ledger)
    call.assigned.append(variable)


UNREAD: Any = object()  # the content of a tensor from a checkpoint that does not have it


def _gathered(node: Node, whole: Value, indices: Value) -> Any:
    if node.operation == "ResourceGatherNd":
        return indices.shape[:-1] + whole.shape[indices.shape[-1] :]
    return indices.shape + whole.shape[1 + (node.attributes.get("batch_dims") or 0) :]


def apply(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    """The first input is a variable."""
    operation, variable = node.operation, inputs[0].content
    if operation in ("VarIsInitializedOp", "IsVariableInitialized"):
        return [Value((), compat.dtypes.bool, data=numpy.asarray(variable.value is not None))]
    if operation in ("Assign", "AssignVariableOp"):
        if is_a_step_of(inputs[1], variable):
            call.machine.steps.add(variable)
        _assign(call, variable, inputs[1], operation != "Assign")
        call.note_update(node, variable)
        return [inputs[0]]
    if operation in ("DisableCopyOnRead", "DestroyResourceOp"):
        return []
    held = [read(call, value.content) for value in inputs if isinstance(value.content, Variable)]
    value, types = held[0], node.output_types()
    if operation == "DestroyTemporaryVariable":
        variable.let_go()
    if operation in ("ReadVariableOp", "_ReadVariablesOp", "DestroyTemporaryVariable"):
        return held
    if operation == "VariableShape":
        return [Value((len(value.shape),), types[0], data=numpy.asarray(value.shape, types[0].as_numpy_dtype))]
    if operation.startswith("ResourceGather"):
        return [call.make(_gathered(node, value, inputs[1]), value.dtype)]
    data: Optional[Any] = None
    if operation in _SIGNS and value.data is not None and inputs[1].data is not None:
        data = numpy.asarray(value.data + _SIGNS[operation] * inputs[1].data, value.data.dtype)
        call.machine.steps.add(variable)
    for changed, old in zip((given.content for given in inputs if isinstance(given.content, Variable)), held):
        changed.value = Value(old.shape, old.dtype, old.buffer, data)
        if inputs[0].dtype.name == "resource" and old.size > _WORTH_COPYING:
            _copy_if_shared(call, changed, old)
    call.note_update(node, variable)
    if operation.startswith("Rng"):
        return [call.make((3,), kind) for kind in types]
    if operation.startswith("Stateful") and len(inputs) > 2 and inputs[2].data is not None:  # tf.random.Generator
        return [call.make(tuple(inputs[2].data.tolist()), types[0])]
    if operation.endswith("CountUpTo"):
        return [value]
    if types and not node.definition.output_arg[0].is_ref:
        raise Unmodelled(f"the operation {operation}")
    return [inputs[0]]
