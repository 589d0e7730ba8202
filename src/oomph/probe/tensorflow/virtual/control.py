"""Calls, branches and loops. A branch whose test is not known runs both ways, and such a loop for as long as it can."""

from typing import Any, List, Optional, Sequence, Tuple

from .calls import Call
from .compat import numpy
from .containers import buffers_in
from .dataflow import Walk
from .nodes import Library, Node, Unmodelled
from .schedule import Task
from .tensors import Shape, Value

_PLAIN_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
CALLS = (*_PLAIN_CALLS, "If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile")
GATES = ("Switch", "RefSwitch", "_SwitchN", "LoopCond")
_MOST_BLIND_TURNS = 1000
_WORTH_SAYING = 1 << 20  # bytes that go into a branch


def _choice(call: Call, test: Value, carried: Sequence[Value]) -> Optional[int]:
    if test.data is not None:
        return int(test.data) if not test.shape else int(test.data.size > 0)
    if any(value.size > _WORTH_SAYING for value in carried):
        call.note("branch", "a truth value, so both sides were counted")
    return None


def _goes_on(call: Call, test: Value, turn: int) -> bool:
    if test.data is not None:
        return bool(test.data)
    if turn >= _MOST_BLIND_TURNS:
        raise Unmodelled("a loop in the graph whose end depends on values that were made up")
    call.note("shape", "the length of a loop in the graph")
    return True


def gate(call: Call, node: Node, inputs: List[Value], turn: int) -> List[Optional[Value]]:
    if node.operation == "LoopCond":
        return [Value((), inputs[0].dtype, data=numpy.asarray(_goes_on(call, inputs[0], turn)))]
    count, choice = node.attributes.get("num_outs", 2), _choice(call, inputs[1], inputs[:1])
    choice = count - 1 if choice is not None and not 0 <= choice < count else choice
    return [inputs[0] if choice in (None, side) else None for side in range(count)]


class Caller:
    """Runs the functions of one operation, each after the one before."""

    def __init__(self, call: Call, library: Library) -> None:
        self._call, self._library, self._node, self._device = call, library, call.node, call.task.device
        self.last = call.task

    def __call__(self, name: str, arguments: Sequence[Value]) -> List[Value]:
        call, is_plain = self._call, self._node.operation in _PLAIN_CALLS
        first = len(call.tasks)
        results = Walk(call, self._library[name], self._device, self.last).run(arguments)
        self.last = call.barrier([self.last, *call.tasks[first:]])
        for value in (*arguments, *results):
            for buffer in (value.buffer, *(buffers_in(value.content) if is_plain else ())):
                self.last.read(buffer)
        call.node = self._node
        return results


def call(call: Call, node: Node, inputs: List[Value], library: Library) -> Tuple[List[Any], Task]:
    given, run = node.attributes, Caller(call, library)
    if node.operation in _PLAIN_CALLS:
        return run(given["f"], inputs), run.last
    if node.operation.endswith("While"):
        turn = 0
        while _goes_on(call, run(given["cond"], inputs)[0], turn):
            inputs, turn = run(given["body"], inputs), turn + 1
        return inputs, run.last
    sides = given.get("branches") or [given["else_branch"], given["then_branch"]]
    choice = _choice(call, inputs[0], inputs[1:])
    taken = sides if choice is None else [sides[choice if 0 <= choice < len(sides) else -1]]
    results = [run(side, inputs[1:]) for side in taken]
    return max(reversed(results), key=lambda values: sum(value.size for value in values)), run.last


def despite_unknowns(node: Node, inputs: Sequence[Value], shape: Shape) -> Optional[List[Value]]:
    """What one known operand settles. It is how a decoder's loop ends at its limit, whatever the model says."""
    known = next((value.data for value in inputs if value.data is not None), None)
    if known is None or node.operation not in ("LogicalAnd", "LogicalOr", "Minimum"):
        return None
    if node.operation == "Minimum":
        is_settled = not shape and inputs[0].dtype.is_integer  # a length, of which this is the bound
    else:
        is_settled = known.all() if node.operation == "LogicalOr" else not known.any()
    return [Value(shape, inputs[0].dtype, data=numpy.broadcast_to(known, shape))] if is_settled else None
