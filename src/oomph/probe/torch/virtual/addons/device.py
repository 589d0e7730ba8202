"""What a library's file is given of the virtual device."""

from contextlib import contextmanager
from typing import Any, Iterator, List

from ....dry.session import DryRun
from .. import compat
from ..compat import torch
from ..memory import Memory
from ..steps import Steps


class Device:
    def __init__(self, run: DryRun, memory: Memory, steps: Steps) -> None:
        self.run, self.memory, self._steps = run, memory, steps

    @contextmanager
    def making_up(self) -> Iterator[None]:
        """For code around a kernel that does not run: no tensor made within it has true values."""
        thread = self.memory.thread
        before, thread.makes_up = thread.makes_up, True
        try:
            yield
        finally:
            thread.makes_up = before

    def launch(self, name: str, read: List[Any], written: List[Any]) -> None:
        """Stands for a kernel that writes into tensors which it is given."""
        self._steps.as_one(name, read, lambda: written)
        for tensor in written:
            block = self.memory.block_of(tensor)
            if block is None:
                continue
            block.is_known, block.wants, block.most_set = False, None, None
            if block.has_data and (torch.is_inference_mode_enabled() or not tensor.is_inference()):
                with compat.beneath(), compat.without_overrides(), torch.no_grad():
                    tensor.data.fill_(self.run.made_up.value("f" if tensor.is_floating_point() else "i", "arg"))
