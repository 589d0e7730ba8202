"""Walks a program as TensorFlow's executor does: branches that are not taken are dead, and loops really go round."""

from collections import deque
from typing import Any, Deque, Dict, List, Optional, Sequence, Tuple

from .calls import Call
from .nodes import CONTROL, Node, Program, Unmodelled
from .schedule import Task
from .tensors import Value

_DEAD: Any = object()
_MERGES = ("Merge", "RefMerge")

Token = Tuple[Any, Optional[Task]]  # a value, and what made it


class _Loop:
    def __init__(self, outer: "_Turn", width: int) -> None:
        self.outer, self.width = outer, width
        self.turns = [_Turn(self, 0)]
        self.constants: List[Tuple[Node, List[Any], Optional[Task]]] = []
        self.is_dead = False


class _Turn:
    def __init__(self, loop: Optional[_Loop], number: int) -> None:
        self.loop, self.number = loop, number
        self.arrived: Dict[Node, Dict[int, Token]] = {}
        self.inner: Dict[Any, _Loop] = {}
        self.last: List[Task] = []  # which hand its values on to the next


class Walk:
    def __init__(self, call: Call, program: Program, device: int, start: Optional[Task]) -> None:
        self._call, self._program, self._device, self._start = call, program, device, start
        self._top = _Turn(None, 0)
        self._ready: Deque[Tuple[Node, _Turn, Dict[int, Token]]] = deque()
        self._loops: List[_Loop] = []
        self._wanted = {name for name, _ in program.results}
        self._results: Dict[str, List[Any]] = {}
        self._merged: Dict[Tuple[Node, _Turn], None] = {}

    def run(self, arguments: Sequence[Value]) -> List[Value]:
        given = dict(zip(self._program.arguments, arguments))
        for node in self._program.roots:
            if node.name in given:
                task = self._call.barrier(self._first())
                task.rank = node.rank
                self._deliver(node, [given[node.name]], task, self._top)
            else:
                self._ready.append((node, self._top, {}))
        while self._ready:
            self._run(*self._ready.popleft())
        self._limit_overlap()
        results = [self._results.get(name, [_DEAD] * (index + 1))[index] for name, index in self._program.results]
        if any(result is _DEAD for result in results):
            raise Unmodelled("a result from a branch that was not taken")
        return results

    def _first(self) -> List[Task]:
        return [self._start] if self._start else []

    def _run(self, node: Node, turn: _Turn, arrived: Dict[int, Token]) -> None:
        operation, tokens = node.operation, [arrived[position] for position in sorted(arrived)]
        after = [task for _, task in tokens if task is not None] or self._first()
        if operation in _MERGES:
            live = [(position, value) for position, (value, _) in arrived.items() if position < node.arity]
            live = [pair for pair in live if pair[1] is not _DEAD]
            outputs, task = self._call.merge(live[0][1], live[0][0], after) if live else (None, None)
        elif operation != "ControlTrigger" and any(value is _DEAD for value, _ in tokens):
            outputs, task = None, None
        else:
            inputs = [value for value, _ in tokens[: node.arity]]
            outputs, task = self._call.apply(node, inputs, after, self._device, self._program, turn.number)
            if self._call.machine.is_version_2:
                task.controls = [earlier for _, earlier in tokens[node.arity :]]
            outputs = [_DEAD if value is None else value for value in outputs]
        if operation.endswith("Enter"):
            self._enter(node, outputs, task, turn)
        elif operation.endswith("Exit"):
            assert turn.loop
            if task is not None or turn.loop.is_dead:
                self._deliver(node, outputs, task, turn.loop.outer)
        elif operation.endswith("NextIteration"):
            if task is not None:
                turn.last.append(task)
                self._deliver(node, outputs, task, self._following(turn))
        else:
            self._deliver(node, outputs, task, turn)

    def _enter(self, node: Node, outputs: Any, task: Optional[Task], turn: _Turn) -> None:
        name = node.attributes["frame_name"]
        if name not in turn.inner:
            turn.inner[name] = _Loop(turn, node.attributes["parallel_iterations"])
            self._loops.append(turn.inner[name])
        loop = turn.inner[name]
        loop.is_dead = loop.is_dead or task is None
        if node.attributes["is_constant"]:
            loop.constants.append((node, outputs, task))
        for inner in loop.turns if node.attributes["is_constant"] else loop.turns[:1]:
            self._deliver(node, outputs, task, inner)

    def _following(self, turn: _Turn) -> _Turn:
        loop = turn.loop
        assert loop
        if len(loop.turns) == turn.number + 1:
            loop.turns.append(_Turn(loop, turn.number + 1))
            for node, outputs, task in loop.constants:
                self._deliver(node, outputs, task, loop.turns[-1])
        return loop.turns[turn.number + 1]

    def _deliver(self, node: Node, outputs: Optional[List[Any]], task: Optional[Task], turn: _Turn) -> None:
        if node.name in self._wanted and outputs is not None:
            self._results[node.name] = outputs
        for index, consumer, position in node.consumers:
            value = _DEAD if outputs is None else None if index == CONTROL else outputs[index]
            arrived = turn.arrived.setdefault(consumer, {})
            arrived[position] = (value, task)
            if consumer.operation in _MERGES:
                if (consumer, turn) not in self._merged and _can_merge(consumer, arrived):
                    self._merged[consumer, turn] = None
                    self._ready.append((consumer, turn, dict(arrived)))
            elif len(arrived) == len(consumer.inputs):
                self._ready.append((consumer, turn, turn.arrived.pop(consumer)))

    def _limit_overlap(self) -> None:
        """A loop's counter may run ahead of its work, but only by so many turns."""
        for loop in self._loops:
            for earlier, later in zip(loop.turns, loop.turns[max(loop.width - 1, 1) :]):
                gate = self._call.barrier(list(earlier.last))
                for task in later.last:
                    task.after.append(gate)


def _can_merge(node: Node, arrived: Dict[int, Token]) -> bool:
    """Outside a loop it waits for every input, since both sides of a branch are run when its test is not known."""
    data = sum(position < node.arity for position in arrived)
    return len(arrived) - data == len(node.inputs) - node.arity and data >= (1 if node.is_loop_head else node.arity)
