"""Reading a TensorFlow graph without adding to it: a new operation would change the seeds of later ones."""

import operator
from typing import Any, Dict, List, Optional, Sequence, Set

import numpy as np
import tensorflow as tf

ELEMENTWISE = frozenset(
    """Abs Add AddN AddV2 Cast Ceil CheckNumerics ClipByValue Cos Div DivNoNan Elu EnsureShape Equal Erf Erfc Exp Expm1
    Floor FloorDiv FloorMod Greater GreaterEqual Identity IsFinite IsInf IsNan LeakyRelu Less LessEqual Log Log1p
    LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul MulNoNan Neg NotEqual OnesLike PlaceholderWithDefault Pow
    RealDiv Reciprocal Relu Relu6 Round Rsqrt SelectV2 Selu Sigmoid Sign Sin Softplus Softsign Sqrt Square
    SquaredDifference StopGradient Sub Tanh Xlogy ZerosLike""".split()  # noqa: SIM905
)
READS_STATE = ("Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", "ResourceGather", "Assert")
_ARITHMETIC = {"Add": operator.add, "AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul}


def operations_behind(tensors: Sequence[Any], fed: Any) -> List[Any]:
    """What a run would execute, each operation after its inputs, except in a loop."""
    ordered: List[Any] = []
    seen: Set[Any] = set()
    waiting = [(getattr(tensor, "op", tensor), False) for tensor in reversed(tensors) if tensor.name not in fed]
    while waiting:
        op, is_ready = waiting.pop()
        if is_ready:
            ordered.append(op)
        elif op not in seen:
            seen.add(op)
            needed = [*(tensor.op for tensor in op.inputs if tensor.name not in fed), *op.control_inputs]
            waiting += [(op, True), *((other, False) for other in reversed(needed))]
    return ordered


def private_copy(
    operations: Sequence[Any], fed: Dict[str, Any], shapes: Dict[str, Sequence[int]], pinned: Any = ()
) -> Any:
    """The operations in a graph of their own, where what is fed has these shapes and the rest are inferred.
    The tensors that are `pinned`, by name, become constants."""
    definition = tf.compat.v1.GraphDef(versions=operations[0].graph.graph_def_versions)
    for name, shape in shapes.items():
        if not name.endswith(":0") or fed[name].op in operations:
            raise ValueError(f"{name} is fed, and is not its operation's only output")
        node = definition.node.add(name=name[:-2], op="Placeholder")
        node.attr["dtype"].type = fed[name].dtype.base_dtype.as_datatype_enum
        node.attr["shape"].shape.CopyFrom(tf.TensorShape(shape).as_proto())
    for op in operations:
        node = definition.node.add()
        if f"{op.name}:0" in pinned:
            node.name, node.op = op.name, "Const"
            node.attr["dtype"].type = op.outputs[0].dtype.as_datatype_enum
            node.attr["value"].tensor.CopyFrom(
                tf.compat.v1.make_tensor_proto(pinned[f"{op.name}:0"], op.outputs[0].dtype)
            )
            continue
        if op.type == "Placeholder" and op.outputs[0].dtype == tf.resource:  # a variable that a function captured
            variable = next(held for held in op.graph.variables if held.handle is _captured_as(op))
            node.name, node.op = op.name, "VarHandleOp"
            node.attr["dtype"].type = variable.dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(variable.shape.as_proto())
            continue
        node.CopyFrom(op.node_def)
        for hint in [key for key in node.attr if key.startswith("_")]:
            del node.attr[hint]
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(definition, name="")
    return graph


def _captured_as(placeholder: Any) -> Any:
    return next(outer for outer, inner in placeholder.graph.captures if inner.op is placeholder)


def scalar_of(tensor: Any, values: Dict[str, Any]) -> Optional[float]:
    """Its value, if that follows from what is fed by simple arithmetic."""
    op = tensor.op
    if tensor.name in values or op.type == "Const":
        value = values[tensor.name] if tensor.name in values else tf.get_static_value(tensor)
        return float(np.reshape(value, ())) if np.size(value) == 1 else None
    if op.type in ("Identity", "PlaceholderWithDefault", "Switch", "Squeeze"):
        return scalar_of(op.inputs[0], values)
    if op.type in _ARITHMETIC:
        operands = [scalar_of(operand, values) for operand in op.inputs]
        return None if None in operands else float(_ARITHMETIC[op.type](*operands))
    return None


def feeds_by_name(graph: Any, feed_dict: Any) -> Dict[str, Any]:
    return {graph.as_graph_element(key).name: value for key, value in (feed_dict or {}).items()}
