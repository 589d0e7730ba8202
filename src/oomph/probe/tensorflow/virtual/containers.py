"""Stacks, tensor arrays, lists and optionals. They hold tensors without copying, so an element is its tensor."""

from typing import Any, Callable, Dict, Iterable, List, Optional, Sequence

from . import compat
from .calls import Call
from .compat import numpy
from .nodes import Node, Unmodelled
from .shapes import is_whole
from .tensors import Shape, Value


class Items:
    def __init__(self, dtype: Any, length: int = 0, shape: Any = None) -> None:
        self.dtype, self.length, self.shape = dtype, length, shape
        self.values: Dict[int, Value] = {}
        self.gradients: Dict[Any, Items] = {}

    def changed(self) -> "Items":
        """A list is a value, so the old one stays as it was."""
        copy = Items(self.dtype, self.length, self.shape)
        copy.values = dict(self.values)
        return copy

    def put(self, index: int, value: Value) -> "Items":
        self.values[index], self.length, self.shape = value, max(self.length, index + 1), value.shape
        return self

    def fill(self, call: Call, indices: Iterable[int], whole: Value) -> "Items":
        for index in indices:
            row = call.make(whole.shape[1:], whole.dtype)
            row.data = None if whole.data is None else numpy.asarray(whole.data[len(self.values) % len(whole.data)])
            self.put(int(index), row)
        self.shape = whole.shape[1:]
        return self

    def element_shape(self, hint: Any = None) -> Shape:
        for shape in (self.shape, hint):
            if is_whole(shape):
                return tuple(shape)
        raise Unmodelled("a list of tensors whose shape is not known")

    def get(self, call: Call, index: int, hint: Any = None) -> Value:
        value = self.values.get(index)
        if value is None:
            return call.make(self.element_shape(hint), self.dtype)
        call.task.read(value.buffer)
        return value

    def stacked(self, call: Call, indices: Sequence[int], hint: Any = None, joins: bool = False) -> Value:
        rows = [self.values.get(int(index)) for index in indices]
        for row in filter(None, rows):
            call.task.read(row.buffer)
        shape = self.element_shape(hint) if rows or is_whole(self.shape) else ()
        if joins:
            return call.make((sum((row.shape if row else shape)[0] for row in rows), *shape[1:]), self.dtype)
        result = call.make((len(rows), *shape), self.dtype)
        if rows and all(row is not None and row.data is not None and row.shape == shape for row in rows):
            result.data = numpy.stack([row.data for row in rows if row])
        return result


def buffers_in(content: Any) -> List[Any]:
    values = content.values.values() if isinstance(content, Items) else ()
    return [buffer for value in values for buffer in (value.buffer, *buffers_in(value.content)) if buffer]


def _known(value: Value) -> Any:
    if value.data is None:
        raise Unmodelled("a list of tensors whose length or index depends on the weights")
    return value.data.tolist()


def _shape(value: Value) -> Optional[List[Optional[int]]]:
    sides = None if value.data is None else value.data.tolist()
    return [None if side < 0 else side for side in sides] if isinstance(sides, list) else None


def _handle(items: Items, kind: str = "variant") -> Value:
    return Value((), compat.dtypes.as_dtype(kind), content=items)


def _number(number: Any, kind: str = "int32") -> Value:
    data = numpy.asarray(number, kind)
    return Value(data.shape, compat.dtypes.as_dtype(kind), data=data)


def _type(node: Node) -> Any:
    given = node.attributes
    return compat.dtypes.as_dtype(given.get("element_dtype") or given.get("dtype") or given["elem_type"])


def _array(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    action, flow = node.operation[len("TensorArray") : -len("V3")], _number(0, "float32")
    if not action:
        return [_handle(Items(_type(node), _known(inputs[0]), node.attributes["element_shape"]), "resource"), flow]
    items, hint = inputs[0].content, node.attributes.get("element_shape")
    if action == "Grad":
        gradient = items.gradients.setdefault(node.attributes["source"], Items(items.dtype, items.length, items.shape))
        return [_handle(gradient, "resource"), flow]
    if action == "Read":
        return [items.get(call, _known(inputs[1]))]
    if action == "Gather":
        return [items.stacked(call, _known(inputs[1]), hint)]
    if action == "Concat":
        lengths = [value.shape[0] for value in items.values.values()]
        return [items.stacked(call, range(items.length), joins=True), _number(lengths, "int64")]
    if action == "Size":
        return [_number(items.length)]
    if action == "Write":
        items.put(_known(inputs[1]), inputs[2])
    elif action == "Scatter":
        items.fill(call, _known(inputs[1]), inputs[2])
    elif action == "Split":
        for index, length in enumerate(_known(inputs[2])):
            items.put(index, call.make((length, *inputs[1].shape[1:]), inputs[1].dtype))
    return [flow]


def _stack(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    if node.operation == "StackV2":
        return [_handle(Items(_type(node)), "resource")]
    items = inputs[0].content
    if node.operation == "StackPushV2":
        items.put(items.length, inputs[1])
        return [inputs[1]]
    items.length -= 1
    return [items.get(call, items.length)]


def _list(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    action = node.operation.replace("TensorList", "")
    if action in ("Empty", "Reserve"):
        return [_handle(Items(_type(node), _known(inputs[1]) if action == "Reserve" else 0, _shape(inputs[0])))]
    if action in ("FromTensor", "Scatter", "ScatterV2"):
        indices = range(inputs[0].shape[0]) if action == "FromTensor" else _known(inputs[1])
        length = _known(inputs[3]) if action == "ScatterV2" else 0
        return [_handle(Items(_type(node), length).fill(call, indices, inputs[0]))]
    items = inputs[0].content
    actions: Dict[str, Callable[[], List[Value]]] = {
        "Length": lambda: [_number(items.length)],
        "ElementShape": lambda: [_number(-1 if items.shape is None else [s or -1 for s in items.shape])],
        "PushBack": lambda: [_handle(items.changed().put(items.length, inputs[1]))],
        "SetItem": lambda: [_handle(items.changed().put(_known(inputs[1]), inputs[2]))],
        "GetItem": lambda: [items.get(call, _known(inputs[1]), _shape(inputs[2]))],
        "Stack": lambda: [items.stacked(call, range(items.length), _shape(inputs[1]))],
        "Gather": lambda: [items.stacked(call, _known(inputs[1]), _shape(inputs[2]))],
        "ScatterIntoExistingList": lambda: [_handle(items.changed().fill(call, _known(inputs[2]), inputs[1]))],
        "ConcatV2": lambda: [
            items.stacked(call, range(items.length), joins=True),
            _number([value.shape[0] for value in items.values.values()], "int64"),
        ],
    }
    if action in actions:
        return actions[action]()
    if action not in ("PopBack", "Resize"):
        raise Unmodelled(f"the operation {node.operation}")
    rest = items.changed()
    rest.length = items.length - 1 if action == "PopBack" else _known(inputs[1])
    return [_handle(rest), *([items.get(call, rest.length, _shape(inputs[1]))] if action == "PopBack" else [])]


def _optional(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    if node.operation in ("OptionalFromValue", "OptionalNone"):
        items = Items(None)
        for index, value in enumerate(inputs):
            items.put(index, value)
        return [_handle(items)]
    items = inputs[0].content
    if node.operation == "OptionalHasValue":
        return [_number(items.length > 0, "bool")]
    if not items.length:  # the other side of a branch made it, and both sides were run
        kinds, shapes = node.output_types(), node.attributes["output_shapes"]
        return [call.make(tuple(side or 1 for side in shape or ()), kind) for kind, shape in zip(kinds, shapes)]
    return [items.get(call, index) for index in range(items.length)]


def _summed(call: Call, node: Node, inputs: Sequence[Value]) -> List[Value]:
    """The gradients of lists are lists, and are added up or zeroed element by element."""
    total = inputs[0].content.changed()
    for value in inputs:
        for index, element in value.content.values.items():
            call.task.read(element.buffer)
            total.values.setdefault(index, element)
    if node.operation == "ZerosLike":
        total.values = {index: call.make(old.shape, old.dtype) for index, old in total.values.items()}
    return [_handle(total)]


def kernel_for(node: Node, inputs: Sequence[Value]) -> Optional[Callable[[Call, Node, Sequence[Value]], List[Value]]]:
    operation, is_ours = node.operation, bool(inputs) and isinstance(inputs[0].content, Items)
    if operation.startswith("TensorArray") and operation.endswith("V3"):
        return _array
    if operation in ("StackV2", "StackPushV2", "StackPopV2"):
        return _stack
    if "TensorList" in operation:
        return _list
    if operation in ("OptionalFromValue", "OptionalNone") or (is_ours and operation.startswith("Optional")):
        return _optional
    return _summed if is_ours and operation in ("AddN", "ZerosLike") else None
