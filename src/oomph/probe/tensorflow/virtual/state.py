"""What lasts from one call into TensorFlow to the next, and which operations read and change."""

from typing import Dict, List, Sequence, Set

from ...core import sites
from ...dry.ledger import HOST, INPUTS, PARAMETERS
from ...dry.session import DryRun
from .devices import Devices
from .origins import Origins
from .real import Real
from .shapes import Shapes
from .steps import Steps
from .tensors import Hold, Shape, Value, Variable


class MachineState:
    def __init__(self, run: DryRun, version: str, devices: Devices, origins: Origins) -> None:
        self.run, self.devices, self.origins, self._version = run, devices, origins, version
        self._ledger, self.is_version_2 = run.ledger, not version.startswith("1.")
        self.real, self.shapes = Real(run), Shapes()
        self.steps = Steps(run, self.real)
        self.weight_shapes: Set[Shape] = set()
        self.saved_shapes: Dict[bytes, Shape] = {}  # of what was left out of the checkpoints
        self.has_weights = False
        self._prefetched: List[Hold] = []

    def declared(self, variable: Variable) -> Variable:
        if variable.dtype.is_floating and variable.shape:
            self.has_weights = True
            if variable.role == PARAMETERS:
                self.weight_shapes.add(variable.shape)
        return variable

    def take_in(self, value: Value, name: str, device: int = HOST) -> Hold:
        """Data from outside: a feed, or an array that is converted."""
        buffer = value.place(device, (sites.caller(), "", name, value.shape, value.dtype.name), INPUTS)
        if buffer is not None:
            buffer.allocate(self._ledger)
        return Hold(buffer, self._ledger)

    def prefetch(self, batch: Sequence[Value]) -> None:
        """TensorFlow 2 reads a batch ahead, which is in RAM."""
        if self._ledger.counts_host and self.is_version_2:
            self._prefetched.clear()
            self._prefetched += [self.take_in(Value(value.shape, value.dtype), "prefetch") for value in batch]
