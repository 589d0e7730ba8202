"""Hands the operations that a program ran to `dry/operations.py`. Its functions and loops are written out in full."""

from typing import Any, Dict, List, NamedTuple, Sequence, Tuple

from ...dry.ledger import HOST, INPUTS
from ...dry.operations import Call, Context, Operand, Step
from ...dry.session import DryRun
from . import compat
from .nodes import BACKWARD, FORWARD, UPDATE, Node
from .tensors import Value, Variable


class Applied(NamedTuple):
    node: Node
    inputs: Sequence[Value]
    results: Sequence[Any]
    device: int


class Recorder:
    def __init__(self, run: DryRun) -> None:
        self._operations = run.operations
        self._steps: Dict[int, Step] = {}
        self._calls: Dict[Any, Call] = {}

    def record(self, applied: List[Applied], is_training: bool) -> None:
        key = hash(tuple((found.node, *(value and value.shape for value in found.results)) for found in applied))
        if key in self._steps:
            self._operations.repeat(self._steps[key])
            return
        step = self._operations.begin(_describe)
        marks = {kind: {"phase": kind} for kind in (BACKWARD, UPDATE)}
        marks[FORWARD] = {"phase": FORWARD if is_training else "evaluation"}
        for node, inputs, results, device in applied:
            if _only_hands_on(node, inputs, results):
                continue
            results = [value for value in results if value is not None]
            if node.source.kind == UPDATE and not results:  # in place
                results = [value for value in inputs if isinstance(value.content, Variable)]
            context = Context(node.source.place, node.source.module, marks[node.source.kind], device)
            reads, writes = list(map(_memory, inputs)), list(map(_memory, results))
            step.add(self._call(node, reads, writes), context, reads, writes)
        self._steps[key] = self._operations.keep(step)

    def _call(self, node: Node, reads: List[Any], writes: List[Any]) -> Call:
        key = (node.signature, node.constant, *((memory.shape, id(memory.dtype)) for memory in (*reads, *writes)))
        if key not in self._calls:
            operands = list(map(_operand, reads)), list(map(_operand, writes))
            self._calls[key] = Call(node.operation, *operands, _settings(node))
        return self._calls[key]


def _only_hands_on(node: Node, inputs: Sequence[Value], results: Sequence[Any]) -> bool:
    if node.operation in ("VariableV2", "VarHandleOp"):
        return True
    if any(isinstance(value.content, Variable) for value in inputs) and "Identity" not in node.operation:
        return False
    return all(result is None or result in inputs for result in results)


def _memory(value: Value) -> Any:
    return value.content if isinstance(value.content, Variable) else value


def _describe(memory: Any) -> Tuple[int, int]:
    holder = memory if isinstance(memory, Variable) else memory.buffer
    return (holder.role, holder.device) if holder is not None else (INPUTS, HOST)


def _operand(memory: Any) -> Operand:
    return tuple(map(int, memory.shape or ())), memory.dtype.name, None


def _settings(node: Node) -> List[Tuple[str, Any]]:
    """Axes and permutations are tensors here, so a constant's small value is one too."""
    kinds = {attribute.name: attribute.type for attribute in node.definition.attr}
    plain = ("int", "bool", "float", "string", "list(int)")
    settings = [pair for pair in node.attributes.items() if kinds.get(pair[0]) in plain]
    data = node.constant.data if node.constant is not None else None
    if data is not None and data.dtype.kind == "i" and data.size <= 8:
        settings.append(("value", compat.numpy.ravel(data).tolist()))
    return settings
