"""Which arrays have true values, what stands in for the rest, and what the job then does with them."""

import os
import re
from typing import Any, Callable, Tuple

from ...core import sites
from ...dry.session import DryRun
from .compat import jax, np
from .memory import Memory, bytes_of

_KIB, _MIB = 1 << 10, 1 << 20
TINY = 4 * _KIB  # losses, scores and the like, which always have values
# Whole numbers are labels, masks, lengths and indices, which decide shapes, so more of them is kept.
_LARGEST_WHOLE, _LARGEST_FLOATS = 32 * _MIB, 256 * _KIB
_JAX = os.path.dirname(jax.__file__) + os.sep
_SIZING = re.compile(r"nonzero|unique|bool|where|compress|extract|repeat|bincount|setdiff|intersect|union|arange")


def is_affordable(shape: Tuple[int, ...], dtype: Any) -> bool:
    return bytes_of(shape, dtype) <= (_LARGEST_WHOLE if dtype.kind in "iub" else _LARGEST_FLOATS)


class Reads:
    def __init__(self, run: DryRun, memory: Memory) -> None:
        self._run, self._memory = run, memory

    def __call__(self, array: Any, original: Callable[[Any], Any]) -> Any:
        """The job has turned an array into NumPy's or Python's values."""
        block = self._memory.block_of(array)
        if block is None:
            return original(array)
        if not block.is_known:
            self._note()
        if self._run.ledger.counts_host and array.is_fully_replicated:
            return original(array)  # on a CPU, a view does keep the array's memory
        values = np.array(original(array)) if block.has_data else self._memory.zeros(array.shape, array.dtype)
        values.flags.writeable = False
        return values

    def _note(self) -> None:
        frames = (frame for frame in sites.frames() if not frame.f_code.co_filename.startswith(sites.PROBE))
        for frame in frames:
            file, function = frame.f_code.co_filename, frame.f_code.co_name
            if not file.startswith(_JAX):
                break
            if _SIZING.search(function) and not function.startswith("__"):
                self._run.note("shape", function.strip("_"))
                return
        self._run.made_up.note_read()
