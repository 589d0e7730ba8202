"""Operations from the job's own libraries, which often come with no shape function."""

import functools
import json
from typing import Any, Callable, List, Optional, Sequence

from . import compat
from .calls import Call
from .nodes import SHAPE_RULES, Node, rules_in
from .shapes import is_whole
from .tensors import Shape, Value, count_of


def follow_gradients() -> None:
    """A gradient has the shape of what it is the gradient of. The operation that gives it is marked so."""
    registry = type(compat.GRADIENTS)
    look_up = registry.lookup

    def marking(differentiate: Callable[..., Any], forward: Any, *given: Any) -> Any:
        gradients = differentiate(forward, *given)
        for gradient, tensor in zip(gradients if isinstance(gradients, (list, tuple)) else [gradients], forward.inputs):
            _mark(gradient, tensor)
        return gradients

    def lookup(own: Any, name: str) -> Any:
        differentiate = look_up(own, name)
        if own is not compat.GRADIENTS or differentiate is None or not compat.is_custom(name):
            return differentiate
        return functools.partial(marking, differentiate)

    registry.lookup = lookup


def _mark(gradient: Any, tensor: Any) -> None:
    maker = compat.maker_of(gradient)
    if maker is None or not compat.is_custom(maker.type):
        return
    positions = [position for position, given in enumerate(maker.inputs) if given is tensor]
    if positions or (tensor is not None and tensor.shape.ndims is not None):
        rules = {**rules_in(maker.node_def), str(gradient.value_index): (positions or [tensor.shape.as_list()])[0]}
        compat.set_text_attribute(maker, SHAPE_RULES, json.dumps(rules))


def note_declared_shapes(operation: Any, copy: Any) -> None:
    """Adds to a node's copy the shapes that the job has stated with `set_shape`."""
    if compat.is_custom(operation.type):
        declared = {str(t.value_index): t.shape.as_list() for t in operation.outputs if t.shape.ndims is not None}
        copy.attr[SHAPE_RULES].s = json.dumps({**declared, **rules_in(operation.node_def)}).encode()


def by_rule(node: Node, inputs: Sequence[Value], shapes: Sequence[Any]) -> List[Any]:
    found = list(shapes)
    for output, rule in node.shape_rules.items():
        shape = inputs[rule].shape if isinstance(rule, int) else tuple(rule)
        if found[int(output)] is None or (is_whole(shape) and not is_whole(found[int(output)])):
            found[int(output)] = shape
    return found


def stand_ins(call: Call, node: Node, inputs: Sequence[Value], shapes: Sequence[Any]) -> List[Shape]:
    """Lets the plan go on, in doubt."""
    call.note("unmodelled", f"the size of what the custom operation {node.operation} gives")
    call.note("shape", f"the size of what {node.operation} gives")
    return [_completed(shape, [value.shape for value in inputs]) for shape in shapes]


def _completed(shape: Optional[Sequence[Optional[int]]], given: List[Shape]) -> Shape:
    """What is open is taken from the largest input, of the same rank if there is one."""
    if shape is None:
        return max(given, key=count_of, default=())
    largest = max(given, key=lambda other: (len(other) == len(shape), count_of(other)), default=())
    sides = (*largest, *[1] * len(shape))
    return tuple(other if side is None else side for side, other in zip(shape, sides))
