"""Memory that an operation takes from PyTorch's allocator beside its results: workspaces and temporaries."""

import os
import re
from typing import Any, Dict, List, Tuple

from ...dry.ledger import WORKSPACE, Block
from ...dry.session import DryRun
from .memory import Memory
from .shapes import Layout
from .training import Where

_USES_CUBLAS = frozenset(("mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "_addmm_activation"))
# From aten/src/ATen/cuda/CublasHandlePool.cpp.
_CUBLAS_BYTES, _HOPPER_CUBLAS_BYTES = 4096 * 1024 * 2 + 16 * 1024 * 8, 32 << 20


class Libraries:
    def __init__(self, run: DryRun, memory: Memory) -> None:
        self._run, self._ledger, self._memory = run, run.ledger, memory
        self._workspaces: Dict[Tuple[int, bool], Block] = {}

    def after(self, name: str, device: int, tensors: List[Any], layout: Layout, where: Where) -> None:
        # Backward runs in a thread of its own on a GPU, and each thread has a handle.
        if name in _USES_CUBLAS and (device, where.is_backward) not in self._workspaces:
            block = Block(self._cublas_bytes(), device, (where.place, "", "cuBLAS workspace", (), ""))
            self._memory.count(block, WORKSPACE)
            self._workspaces[device, where.is_backward] = block
        if layout.temporaries:
            self._hold_briefly(name, device, layout.temporaries, tensors[0].dtype, where)
        if name in ("convolution", "convolution_backward"):
            # cuDNN picks its algorithm at run time. Most need at most a copy of each operand, in another layout.
            scratch = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
            self._reaches(scratch + sum(fresh.size for fresh in layout.fresh))

    def _hold_briefly(self, name: str, device: int, sizes: List[int], dtype: Any, where: Where) -> None:
        """Each is described as a row of values like the operation's first input."""
        maker = (where.place, where.module, f"the kernel of {name}")
        blocks = [Block(size, device, (*maker, (size // dtype.itemsize,), str(dtype)[6:])) for size in sizes]
        try:
            for block in blocks:
                self._memory.count(block, where.role)
        finally:
            for block in blocks:
                self._ledger.release(block)

    def _reaches(self, scratch: int) -> None:
        facts = self._run.facts
        facts["most_with_scratch"] = max(facts.get("most_with_scratch", 0), self._ledger.live + scratch)

    def _cublas_bytes(self) -> int:
        pools = re.findall(r":(\d+):(\d+)", os.environ.get("CUBLAS_WORKSPACE_CONFIG", ""))
        if pools:
            return sum(int(kib) * 1024 * int(count) for kib, count in pools)
        return _HOPPER_CUBLAS_BYTES if self._run.settings["capability"][0] >= 9 else _CUBLAS_BYTES
