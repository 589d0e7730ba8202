"""One call into TensorFlow, as its operations see it: the tasks so far, and how to add to them."""

import re
from abc import ABC, abstractmethod
from typing import Any, List, Optional, Sequence, Set, Tuple

from ...dry.ledger import ACTIVATIONS, GRADIENTS, HOST, OPTIMIZER, PARAMETERS, Origin
from . import compat
from .compat import numpy
from .nodes import BACKWARD, UPDATE, Node
from .operations import Applied
from .schedule import Task
from .state import MachineState
from .tensors import Shape, Value, Variable

_OWN_NAMES = re.compile(r"^(?:_Fused|Immutable)")


class Call(ABC):
    def __init__(self, machine: MachineState) -> None:
        self.machine, self.ledger, self.real = machine, machine.run.ledger, machine.real
        self.tasks: List[Task] = []
        self.assigned: List[Variable] = []
        self.applied: List[Applied] = []
        self.batch: List[Shape] = []  # of what was fed, or came from the input pipeline
        self.kinds: Set[str] = set()
        self.reads_weights = self.updates_weights = self.saves = self.uses_the_host = False
        self.decisions: List[Value] = []  # numbers that follow from a counter, and may decide a branch or a size
        self.node: Node
        self.task: Task

    @property
    def is_plain_evaluation(self) -> bool:
        has_effects = self.saves or self.uses_the_host or any(task.is_update for task in self.tasks)
        return self.reads_weights and BACKWARD not in self.kinds and not has_effects

    def barrier(self, after: List[Task]) -> Task:
        self.tasks.append(Task(after, HOST))
        return self.tasks[-1]

    def note(self, kind: str, text: str) -> None:
        self.machine.run.note(kind, text, self.node.source.place)

    def note_update(self, node: Node, variable: Variable) -> None:
        """Batch norm's averages are updated too, but from within a layer, and before any gradient."""
        self.task.is_update = True
        is_weight = variable.role == PARAMETERS and variable.dtype.is_floating and bool(variable.shape)
        if is_weight and (BACKWARD in self.kinds or not node.source.module):
            self.updates_weights = True

    def origin(self, shape: Shape, dtype: Any) -> Origin:
        source = self.node.source
        return source.place, source.module, _OWN_NAMES.sub("", self.node.operation), shape, dtype.name

    def make(self, shape: Shape, dtype: Any, over: Sequence[Value] = (), device: Optional[int] = None) -> Value:
        """A new result of the running operation, which may be written over one of `over`."""
        value, kind = Value(shape, dtype), self.node.source.kind
        is_weight_like = shape in self.machine.weight_shapes
        role = OPTIMIZER if kind == UPDATE else GRADIENTS if kind == BACKWARD and is_weight_like else ACTIVATIONS
        buffer = value.place(self.task.device if device is None else device, self.origin(shape, dtype), role)
        if buffer is not None:
            alike = [old.buffer for old in over if old.buffer is not None and old.dtype == dtype]
            self.task.makes.append((buffer, [b for b in alike if (b.size, b.device) == (buffer.size, buffer.device)]))
        return value

    def merge(self, value: Value, position: int, after: List[Task]) -> Tuple[List[Any], Task]:
        task = self.barrier(after)
        task.read(value.buffer)
        return [value, Value((), compat.dtypes.int32, data=numpy.asarray(position, "int32"))], task

    @abstractmethod
    def apply(
        self, node: Node, inputs: List[Value], after: List[Task], device: int, program: Any = None, turn: int = 0
    ) -> Tuple[List[Any], Task]:
        """Runs any operation. A result of None is dead. The task is the one that the results wait for."""

    @abstractmethod
    def computed(self, node: Node, inputs: List[Value]) -> List[Value]:
        """The results of an operation that only computes."""
