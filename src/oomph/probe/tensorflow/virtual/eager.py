"""Eager operations and tf.function. Their results are real tensors, but large ones take no RAM."""

import threading
import weakref
from typing import Any, Dict, List, Optional, Sequence

from ...core import sites
from ...core.sites import attributes_of
from ...dry.ledger import HOST
from . import compat
from .calls import Call
from .containers import Items
from .kernels import KernelCall
from .machine import Machine
from .nodes import BACKWARD, FORWARD, UPDATE, Node, Unmodelled, with_defaults
from .programs import Draft
from .real import is_for_the_host, value_of, zeros
from .tensors import Value, Variable, count_of, size_of

_TAG = "_oomph"
_LEAST_LEFT_BLANK = 1 << 20  # bytes


class _Tag:
    """What a real tensor stands for. It lives as long as the tensor does, and keeps the memory."""

    def __init__(self, value: Value, holds: Sequence[Any]) -> None:
        self.buffer, self.content, self.is_known, self.holds = value.buffer, value.content, value.is_known, holds


def _without_a_copy(to_array: Any, made_up: Any) -> Any:
    """Saving a model asks for each weight as an array, and zeros take no RAM until they are written."""

    def array_of(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        tag = getattr(tensor, _TAG, None)
        if tag is not None and not tag.is_known:
            made_up.note_read()
        if tag is None or tag.is_known or size_of(tensor._shape_tuple(), tensor.dtype) < _LEAST_LEFT_BLANK:
            return to_array(tensor, *args, **kwargs)
        dtype = args[0] if args else kwargs.get("dtype")
        return zeros(tuple(tensor._shape_tuple()), tensor.dtype.as_numpy_dtype if dtype is None else dtype)

    return array_of


def _number_in(value: Any) -> Optional[int]:
    """The whole number that a tensor or a variable truly holds, if it does."""
    if type(value) in (int, float, bool, str):
        return None
    inner = attributes_of(value).get("_value", value)  # Keras 3's variable holds TensorFlow's
    tensor = attributes_of(inner).get("_handle", inner)
    if not isinstance(tensor, compat.ops.EagerTensor):
        return None
    tag = getattr(tensor, _TAG, None)
    if tag is not None and isinstance(tag.content, Variable):
        return tag.content.count
    is_number = tensor.dtype.is_integer and not tensor._rank() and (tag is None or tag.is_known)
    return int(tensor._numpy()) if is_number else None


class Eager:
    def __init__(self, machine: Machine) -> None:
        self._machine, self._ledger, self._real = machine, machine.run.ledger, machine.real
        self._programs: Any = weakref.WeakKeyDictionary()
        self._variables: Dict[str, Variable] = {}
        self._tapes = 0
        hooks = machine.run.hooks
        machine.run.loops.readings.number_readers.append(_number_in)

        def refuse(*args: Any) -> None:
            raise compat.eager_core._FallbackException("dry run")  # each operation then goes by way of execute()

        setattr(*compat.FAST_PATH, refuse)
        compat.execute.execute = compat.execute.quick_execute = self._execute
        compat.constant_op.convert_to_eager_tensor = self._convert
        for name in ("numpy", "__array__"):
            if hasattr(compat.EagerTensorBase, name):
                setattr(
                    compat.EagerTensorBase,
                    name,
                    _without_a_copy(getattr(compat.EagerTensorBase, name), machine.run.made_up),
                )
        hooks.wrap(compat.EagerTensorBase, "_copy_nograd", "copies", after=self._copied)
        hooks.wrap(compat.EagerTensorBase, "__bool__", "branches", before=self._tested)
        hooks.wrap(compat.backprop.GradientTape, "_push_tape", "tapes", after=lambda *args: self._record(1))
        hooks.wrap(compat.backprop.GradientTape, "_pop_tape", "tapes", after=lambda *args: self._record(-1))

    def _record(self, change: int) -> None:
        """A loop under a tape is part of the model."""
        self._tapes += change
        self._ledger.depth += change

    @property
    def _is_feeding(self) -> bool:
        """The input pipeline calls back into Python from threads of its own."""
        return self._real.thread.is_inside or type(threading.current_thread()).__name__ == "_DummyThread"

    def _device(self, context: Any) -> int:
        return self._machine.devices.number_of(context.device_name or "")

    def _value(self, tensor: Any) -> Value:
        tag = getattr(tensor, _TAG, None)
        if tag is None or tag.is_known or tensor.dtype.name in ("resource", "variant"):
            value = value_of(tensor)
        else:
            value = Value(tuple(tensor._shape_tuple()), tensor.dtype)
        if tag is not None:
            value.buffer, value.content = tag.buffer, tag.content
        return value

    def _tensor(self, value: Value, operation: str, holds: Sequence[Any] = ()) -> Any:
        if isinstance(value.content, Items) and value.tensor is None:
            tensor = self._real.run("OptionalNone", 1, [], ())[0]  # any variant will do
        elif value.tensor is not None and hasattr(value.tensor, _TAG):
            tensor = self._real.run(
                "Identity", 1, [value.tensor], ("T", value.dtype.as_datatype_enum), value.tensor.device
            )[0]
        else:
            tensor = self._real.tensor_of(value, operation)
        tensor = self._moved(tensor, value.buffer.device if value.buffer else self._device(compat.context.context()))
        setattr(tensor, _TAG, _Tag(value, [*holds, *self._machine.holds_on([value])]))
        return tensor

    def _moved(self, tensor: Any, device: int) -> Any:
        """Code that works beside a tensor asks it where it is. Between logical CPUs, a copy shares the memory."""
        if device == HOST or tensor.dtype.name in ("string", "resource", "variant"):
            return tensor
        return compat.real_copy(tensor, compat.context.context(), self._machine.devices.real_name(device))

    def _convert(self, given: Any, context: Any, dtype: Any = None) -> Any:
        """On a GPU, TensorFlow 2 puts an array on the device as it converts it, even one for a data set."""
        if isinstance(given, compat.ops.EagerTensor):
            return compat.real_convert(given, context, dtype)
        tensor = self._real.convert(given, dtype)
        if tensor._rank() and not self._is_feeding and not self._machine.is_bystander:
            tensor = self._moved(tensor, self._device(context))
            value = Value(tuple(tensor._shape_tuple()), tensor.dtype, tensor=tensor)
            hold = self._machine.take_in(value, "convert_to_tensor", self._device(context))
            setattr(tensor, _TAG, _Tag(value, [hold]))
        return tensor

    def _copied(self, copy: Any, tensor: Any, *args: Any, **kwargs: Any) -> None:
        if hasattr(tensor, _TAG):
            setattr(copy, _TAG, getattr(tensor, _TAG))

    def _tested(self, tensor: Any) -> None:
        tag = getattr(tensor, _TAG, None)
        if tag is not None and not tag.is_known:
            self._machine.run.made_up.note_read()

    def _execute(
        self, op_name: Any, num_outputs: int, inputs: Any, attrs: Any, ctx: Any, name: Any = None
    ) -> Optional[List[Any]]:
        operation = compat.as_text(op_name)
        tensors = list(inputs)
        is_plain = all(isinstance(tensor, compat.ops.EagerTensor) for tensor in tensors)
        tags = [getattr(tensor, _TAG, None) for tensor in tensors] if is_plain else []
        is_of_the_model = any(tag and (tag.content is not None or (tag.buffer and not tag.is_known)) for tag in tags)
        is_aside = self._is_feeding or (self._machine.is_bystander and operation != "VarHandleOp")
        if not is_plain or (is_aside and not is_of_the_model):
            return compat.real_execute(op_name, num_outputs, tensors, attrs, ctx, name)  # type: ignore[no-any-return]
        values = [self._value(tensor) for tensor in tensors]
        if compat.definition_of(operation) is None:
            return self._call(compat.graph_of_function(operation), values, attrs, ctx)
        if operation == "PrefetchDataset":
            return tensors[:1]  # a few steps need no batches in hand, which can take gigabytes
        given = dict(zip(attrs[::2], attrs[1::2])) if attrs else {}
        node = Node(name or operation, operation, with_defaults(operation, given), self._machine.origins.here(), None)
        if operation == "VarHandleOp":
            return [self._declare(node, attrs, ctx)]
        return self._operate(node, values, ctx, tags)[:num_outputs] or None

    def _declare(self, node: Node, attributes: Any, context: Any) -> Any:
        """Its handle is real, since a data set may use it."""
        devices = self._machine.devices
        handle = self._real.run(node.operation, 1, [], attributes, devices.stand_in(context.device_name or ""))[0]
        variable = self._machine.declare(node, self._device(context))
        setattr(handle, _TAG, _Tag(Value((), handle.dtype, tensor=handle, content=variable), ()))
        return handle

    def _operate(self, node: Node, values: List[Value], context: Any, tags: List[Any]) -> List[Any]:
        machine, call = self._machine, KernelCall(self._machine, self._variables)
        is_hosts = is_for_the_host(node.operation)
        try:
            results, _ = call.apply(node, values, [], HOST if is_hosts else self._device(context), None)
        except Unmodelled as error:
            machine.give_up(call, error)
        results = results[: len(node.output_types())]
        holds = machine.holds_on(results)
        self._follow(node, call, values)
        machine.run_alone(call)
        if node.operation == "AssignVariableOp":
            variable = values[0].content.value
            shown = self._real.tensor_of(variable)
            self._real.run(
                node.operation, 0, [values[0].tensor, shown], node.flat_attributes(), values[0].tensor.device
            )
        # On the CPU a data set shares the memory of the tensors that it was made from.
        kept = [tag for tag in tags if tag] if is_hosts and self._ledger.counts_host else []
        tensors = [
            self._tensor(value, node.operation, kept if value.dtype.name == "variant" else ()) for value in results
        ]
        del holds
        return tensors

    def _follow(self, node: Node, call: Call, values: List[Value]) -> None:
        ledger, layers, kind = self._ledger, self._machine.origins.thread.layers, node.source.kind
        if kind == FORWARD and not self._tapes:
            is_pass = call.reads_weights and bool(layers) and not call.assigned
            stays = ledger.phase == "evaluation" and bool(layers)
            kind = "evaluation" if is_pass or stays else "input" if ledger.work else "setup"
        elif kind == UPDATE and not ledger.backwards:
            kind = ledger.phase
        if kind != ledger.phase:
            ledger.enter(kind, site=sites.caller())
            ledger.work += kind in (FORWARD, BACKWARD, "evaluation")
        if kind in (FORWARD, "evaluation") and not ledger.marks[-1].get("input"):
            shapes = [value.shape for value in values if value.buffer is not None and not value.buffer.is_pinned]
            if shapes:
                shape = ledger.marks[-1]["input"] = max(shapes, key=count_of)
                ledger.call = (layers[0][2] if layers else 0, hash(shape))

    def _call(self, graph: Any, values: List[Value], attributes: Any, context: Any) -> List[Any]:
        machine = self._machine
        if graph is None:
            machine.run.abandon("this way of calling a function")
        if graph not in self._programs:
            draft = Draft(graph, graph.inputs, machine, is_function=True)
            targets = list(getattr(graph, "control_outputs", ()))
            program = self._programs[graph] = draft.program(graph.outputs, targets)
            program.is_compiled = program.is_compiled or compat.is_compiling()
        results, holds = machine.run_program(self._programs[graph], values, self._variables, self._device(context))
        tensors = [self._tensor(value, tensor.op.type) for value, tensor in zip(results, graph.outputs)]
        del holds
        return tensors
