"""Proves from a graph that a run can be made a few rows at a time, and makes it so.

Each fetch must be computed row by row, or from reductions over rows. Those are gathered from the pieces, and then
fed, so that the graph itself computes what follows from them.
"""

from typing import Any, Callable, Dict, List, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ._graphs import ELEMENTWISE, READS_STATE, operations_behind, private_copy, scalar_of
from ._nests import leaves_of, map_leaves
from ._pieces import NotPerRowError

# What a tensor depends on. A size follows from the number of rows alone, and noise is uniform, in a known range.
_FIXED, _ROWS, _TOTAL, _SIZE, _NOISE, _DEAD = "fixed", "rows", "total", "size", "noise", "dead"
_MIXED = "mixed"  # not row by row, which does no harm if only a branch that is not taken reads it
# Shapes are inferred for a prime number of rows, which then shows in whichever dimension holds them.
_MARK = 10007
_COMBINE: Dict[str, Any] = {
    "Sum": np.sum,
    "L2Loss": np.sum,
    "Size": np.sum,
    "Max": np.max,
    "Min": np.min,
    "All": np.all,
    "Any": np.any,
}
_BY_FIRST_INPUT = frozenset(
    """AvgPool AvgPool3D BiasAdd Conv2D Conv3D DepthToSpace DepthwiseConv2dNative ExpandDims LRN MaxPool MaxPool3D
    MaxPoolV2 MirrorPad OneHot Pad PadV2 Reshape ResizeBicubic ResizeBilinear ResizeNearestNeighbor SpaceToDepth
    Squeeze Tile""".split()  # noqa: SIM905
)
_ALONG_LAST = ("Softmax", "LogSoftmax", "TopKV2", "InTopK", "InTopKV2")
_DRAWS = ("RandomUniform", "RandomStandardNormal", "StatelessRandomUniformV2", "StatelessRandomNormalV2")
_SHAPE_INPUT = {"Reshape": 1, "Conv2DBackpropInput": 0, "Fill": 0, "RandomUniform": 0, "BroadcastTo": 1}


class SideEffectError(NotPerRowError):
    """The run changes something, as a training step does."""


def rows_fed(graph: Any, values: Dict[str, Any]) -> Tuple[int, List[str]]:
    """The length of the largest feed that may have any length, and the feeds that share it."""
    shapes = {name: graph.get_tensor_by_name(name).shape for name in values}
    free = [name for name, shape in shapes.items() if shape.ndims is None or shape.as_list()[:1] == [None]]
    found = {name: np.shape(values[name]) for name in free}
    count = max(filter(None, found.values()), key=np.prod, default=(0,))[0]
    return count, [name for name, shape in found.items() if shape[:1] == (count,)]


def row_pieces(values: Dict[str, Any], names: Sequence[str], count: int, rows: int) -> Any:
    arrays = {name: np.asarray(values[name]) for name in names}
    for start in range(0, count, rows):
        yield min(rows, count - start), dict(values, **{name: a[start : start + rows] for name, a in arrays.items()})


class RowProof:
    """In training, dropout may draw other masks than the whole batch would. Only `run` feeds results back."""

    def __init__(
        self,
        graph: Any,
        fetches: Any,
        values: Dict[str, Any],
        names: Sequence[str],
        is_training: bool = False,
        allow_batch_norm: bool = False,
        is_fed_back: bool = True,
    ) -> None:
        self._is_training, self._allow_batch_norm = is_training, allow_batch_norm
        tensors = [graph.as_graph_element(fetch) for fetch in leaves_of(fetches)]
        if any(isinstance(tensor, tf.Operation) for tensor in tensors):
            raise SideEffectError("it runs an operation for its effect")
        operations = operations_behind(tensors, values)
        if not operations or any("Apply" in op.type for op in operations):
            raise SideEffectError("it trains, or computes nothing")
        self._values, self._names = values, names
        self._kinds = {name: _ROWS if name in names else _FIXED for name in values}
        self._ranges: Dict[str, Tuple[float, float]] = {}
        self._objections: Dict[str, str] = {}
        self._ends: Dict[str, str] = {}  # where rows end, and the type of the operation that ends them
        shapes = {name: (_MARK, *np.shape(v)[1:]) if name in names else np.shape(v) for name, v in values.items()}
        try:
            copy = private_copy(operations, {name: graph.get_tensor_by_name(name) for name in values}, shapes)
        except (ValueError, tf.errors.OpError) as error:
            raise NotPerRowError(f"the graph does not take any number of rows ({error})") from None
        for op in [copy.get_operation_by_name(op.name) for op in operations]:
            self._judge(op)
        self.gathered = self._frontier([copy.get_tensor_by_name(tensor.name) for tensor in tensors])
        del self._values
        if not is_fed_back:
            return
        if any(op.type == "RandomUniform" for op in operations_behind(tensors, {*values, *self.gathered})):
            raise NotPerRowError("a branch that is not taken would draw more random numbers than in a whole run")
        for name in self.gathered:
            tensor = graph.get_tensor_by_name(name)
            if not graph.is_fetchable(tensor) or not (graph.is_feedable(tensor) or tensor in tensors):
                raise NotPerRowError(f"{name} cannot be fetched and fed")

    def run(self, run: Callable[[Any, Any], Any], fetches: Any, values: Dict[str, Any], rows: int) -> Any:
        count, names = len(values[self._names[0]]), list(self.gathered)
        sizes, pieces = zip(*((size, run(names, fed)) for size, fed in row_pieces(values, self._names, count, rows)))
        _, fed = next(row_pieces(values, self._names, count, 1))  # a branch that is not taken may still ask for rows
        fed.update((name, _combined(self.gathered[name], parts, sizes)) for name, parts in zip(names, zip(*pieces)))
        # A fetch that is fed comes back as it went in: an array, where a run gives a scalar.
        return map_leaves(lambda r: r[()] if isinstance(r, np.ndarray) and not r.ndim else r, run(fetches, fed))

    def is_fixed(self, tensor: Any) -> bool:
        return self._kinds[tensor.name] == _FIXED

    def has_rows(self, tensor: Any) -> bool:
        return self._kinds[tensor.name] == _ROWS

    def _frontier(self, tensors: List[Any]) -> Dict[str, str]:
        found, seen = {}, set()
        while tensors:
            tensor = tensors.pop()
            kind = self._kinds[tensor.name]
            if tensor.name in seen or kind in (_FIXED, _DEAD):
                continue
            seen.add(tensor.name)
            if kind == _MIXED:
                raise NotPerRowError(self._objections[tensor.op.name])
            if kind == _NOISE:
                raise NotPerRowError(f"{tensor.op.name} is random")
            if kind == _ROWS or tensor.name in self._ends:
                found[tensor.name] = self._ends.get(tensor.name, _ROWS)
            else:
                tensors += _needed_by(tensor.op)
        return found

    def _judge(self, op: Any) -> None:
        kinds = [self._kinds.get(tensor.name) for tensor in op.inputs]
        controls = [self._kinds.get(control.name) for control in op.control_inputs]
        if None in kinds + controls or op.type in ("Enter", "RefEnter"):
            raise NotPerRowError(f"{op.name} is in a loop")
        if self._is_training:  # only a branch's pivot decides a value; the rest, such as assertions, set an order
            controls = [kind for kind, before in zip(controls, op.control_inputs) if _is_pivot(before)]
        if op.type == "Merge":
            kinds = [kind for kind in kinds if kind != _DEAD] or [_DEAD]
        is_dead = _DEAD in kinds + controls
        changes = op.op_def.is_stateful or any(argument.is_ref for argument in op.op_def.input_arg)
        draws_rows = op.type == "RandomUniform" or (self._is_training and op.type in _DRAWS)
        is_allowed = op.type in (*READS_STATE, "RefSwitch") or (draws_rows and kinds == [_SIZE])
        if changes and not is_dead and not is_allowed:
            raise NotPerRowError(f"{op.name} ({op.type}) is random, or has an effect")
        try:
            kind = _DEAD if is_dead else self._kind_of(op, kinds, controls)
            if kind in (_ROWS, _NOISE):
                _require_rows_first(op)
        except NotPerRowError as error:
            if changes and not is_dead:
                raise
            kind, self._objections[op.name] = _MIXED, str(error)
        self._kinds.update({op.name: kind}, **{output.name: kind for output in op.outputs})
        if op.type in ("Switch", "RefSwitch") and kind != _DEAD:
            taken = scalar_of(op.inputs[1], self._values)
            if taken is not None:
                self._kinds[op.outputs[int(not taken)].name] = _DEAD

    def _kind_of(self, op: Any, kinds: List[Any], controls: List[Any]) -> str:
        for before in (*op.inputs, *op.control_inputs):
            if self._kinds[before.name] == _MIXED:
                raise NotPerRowError(self._objections[getattr(before, "op", before).name])
        if self._is_training and op.type in _DRAWS and kinds[0] == _SIZE:
            return _ROWS
        if op.type in _DRAWS[1:]:
            raise NotPerRowError(f"{op.name} is random")
        if self._allow_batch_norm and op.type.startswith("FusedBatchNorm") and kinds[0] == _ROWS:
            return _ROWS
        if self._allow_batch_norm and op.type == "Mean" and "moments" in op.name and "batch_norm" in op.name.lower():
            return _FIXED  # where batch norm is not fused, only its name marks it
        if op.type.startswith("Resize") or op.type in _SHAPE_INPUT:
            at = _SHAPE_INPUT.get(op.type, 1)
            if kinds[at] == _SIZE and (_ROWS in kinds or op.type in ("Fill", "RandomUniform", "BroadcastTo")):
                kinds[at] = _FIXED if _ROWS in kinds else _ROWS
        if op.type in ("Mean", *_COMBINE) and kinds == [_ROWS, _SIZE]:  # all dimensions, counted from the rank
            kinds[1] = _FIXED
        if op.type == "RandomUniform":
            # Its generator moves on by the number of values drawn, so pieces leave it where the whole run would.
            self._ranges[op.outputs[0].name] = 0.0, 1.0
            return _NOISE
        if _NOISE in kinds:
            return self._after_noise(op, kinds.index(_NOISE))
        if _ROWS not in kinds:
            return next((kind for kind in (_TOTAL, _SIZE) if kind in kinds + controls), _FIXED)
        if _TOTAL in kinds + controls or _SIZE in kinds:
            raise NotPerRowError(f"at {op.name}, each row depends on the others, or on their number")
        if op.type in ("Shape", "Size"):
            self._ends[op.outputs[0].name] = op.type
            return _SIZE
        if op.type in ("Mean", *_COMBINE) and (op.type == "L2Loss" or 0 in _dims(op.inputs[1], op.inputs[0])):
            if op.type == "Mean" and not op.outputs[0].dtype.is_floating:
                raise NotPerRowError(f"{op.name} is a mean that is rounded to a whole number")
            self._ends[op.outputs[0].name] = op.type
            return _TOTAL
        if op.type == "Rank":
            self._ends[op.outputs[0].name] = "Max"
            return _SIZE
        if not _keeps_rows(op, [kind == _ROWS for kind in kinds]):
            raise NotPerRowError(f"{op.name} ({op.type}) is not known to treat each row by itself")
        return _ROWS

    def _after_noise(self, op: Any, at: int) -> str:
        """Dropout that keeps everything draws numbers all the same, and they decide nothing."""
        low, high = self._ranges[op.inputs[at].name]
        other = scalar_of(op.inputs[1 - at], self._values) if len(op.inputs) == 2 else None
        if op.type == "Floor" and np.floor(low) + 1 >= high:
            return _ROWS
        if other is not None and op.type == "GreaterEqual" and at == 0 and low >= other:
            return _ROWS
        if other is not None and (op.type in ("Add", "AddV2") or (op.type == "Mul" and other > 0)):
            is_product = op.type == "Mul"
            self._ranges[op.outputs[0].name] = (
                (low * other, high * other) if is_product else (low + other, high + other)
            )
            return _NOISE
        raise NotPerRowError(f"{op.name} is random, so pieces would give other results")


def _require_rows_first(op: Any) -> None:
    shape = op.outputs[0].shape.as_list() if op.outputs[0].shape.ndims else [None]
    if [size is not None and size % _MARK == 0 for size in shape] != [True] + [False] * (len(shape) - 1):
        raise NotPerRowError(f"{op.name} ({op.type}) is not known to keep rows in its first dimension")


def _is_pivot(op: Any) -> bool:
    return bool(op.type == "Identity" and op.inputs[0].op.type == "Switch")


def _needed_by(op: Any) -> List[Any]:
    return [*op.inputs, *(tensor for control in op.control_inputs for tensor in _needed_by(control))]


def _dims(dims: Any, tensor: Any) -> List[int]:
    values = tf.get_static_value(dims) if hasattr(dims, "op") else dims
    if values is None:
        raise NotPerRowError(f"{dims.op.name} is not known before the run")
    return [int(dim) % tensor.shape.ndims for dim in np.ravel(values)]


def _keeps_rows(op: Any, has_rows: List[bool]) -> bool:
    kind, inputs, output = op.type, list(op.inputs), op.outputs[0] if op.outputs else None
    only_first = has_rows[0] and not any(has_rows[1:])
    if output is None or not output.shape.ndims:
        return False
    if kind in ELEMENTWISE or kind in ("Select", "BroadcastTo") or kind.startswith("BatchMatMul"):
        rank, length = output.shape.ndims, output.shape.as_list()[0]
        shapes = [tensor.shape.as_list() if tensor.shape.ndims is not None else [None] * rank for tensor in inputs]
        return ("MatMul" not in kind or rank > 2) and all(
            shape[0] == length and (len(shape) == rank or kind == "Select")
            if rows
            else len(shape) < rank or shape[0] == 1
            for shape, rows in zip(shapes, has_rows)
        )
    if kind in ("Pad", "PadV2", "MirrorPad", "Tile"):
        return only_first and output.shape.as_list()[0] == inputs[0].shape.as_list()[0]
    if kind in _BY_FIRST_INPUT or kind in ("Mean", "Prod", *_COMBINE, "Fill"):
        return only_first and (kind != "Prod" or 0 not in _dims(inputs[1], inputs[0]))
    if kind in ("Switch", "RefSwitch", "Merge"):
        return only_first
    if kind.startswith("FusedBatchNorm"):
        return only_first and not op.get_attr("is_training")
    if kind == "MatMul":
        return only_first and not op.get_attr("transpose_a")
    if kind in _ALONG_LAST or kind.endswith("SoftmaxCrossEntropyWithLogits"):
        return inputs[0].shape.ndims > 1 and (only_first if kind in _ALONG_LAST[:3] else all(has_rows[:2]))
    if kind in ("ArgMax", "ArgMin", "Cumsum", "ReverseV2"):
        return only_first and 0 not in _dims(inputs[1], inputs[0])
    if kind == "Transpose":
        return only_first and _dims(inputs[1], inputs[0])[0] == 0
    if kind == "ConcatV2":
        return all(has_rows[:-1]) and _dims(inputs[-1], output) != [0]
    if kind in ("Pack", "Unpack"):
        return all(has_rows) and _dims(op.get_attr("axis"), output if kind == "Pack" else inputs[0]) != [0]
    if kind == "Split":
        return _dims(inputs[0], output) != [0]
    if kind == "SplitV":
        return only_first and _dims(inputs[2], output) != [0]
    if kind == "Einsum":
        operands, result = op.get_attr("equation").decode().split("->")
        places = [operand.find(result[0]) for operand in operands.split(",")]
        return result[0] != "." and places == [0 if rows else -1 for rows in has_rows]
    if kind == "Conv2DBackpropInput":
        return has_rows == [False, False, True]
    if kind in ("GatherV2", "ResourceGather"):
        return not has_rows[0] and not op.get_attr("batch_dims")
    if kind == "StridedSlice":
        steps = tf.get_static_value(inputs[3])
        takes_all = op.get_attr("begin_mask") & op.get_attr("end_mask") & 1 and steps is not None and steps[0] == 1
        spans = op.get_attr("ellipsis_mask") & 1 and steps is not None and len(steps) <= inputs[0].shape.ndims
        return only_first and bool(takes_all or spans)
    return False


def _combined(how: str, parts: Sequence[Any], sizes: Sequence[int]) -> Any:
    if how == _ROWS:
        return np.concatenate(parts)
    if how == "Shape":
        return np.array([sum(part[0] for part in parts), *parts[0][1:]], parts[0].dtype)
    whole = np.average(np.array(parts, np.float64), 0, sizes) if how == "Mean" else _COMBINE[how](parts, 0)
    return np.asarray(whole).astype(parts[0].dtype)
