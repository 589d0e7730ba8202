"""Addresses for a dry run's hollow tensors, in one huge mapping that nothing touches, and so takes no RAM."""

import ctypes
import mmap
from typing import Any

from .linux import MAP_NORESERVE

_ALIGNMENT = 512


def untouched_mapping(size: int = 0) -> Any:
    """With no size, as large as the system allows."""
    for length in [size] if size else [1 << bits for bits in range(44, 35, -1)]:
        try:
            return mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_NORESERVE)
        except (OSError, ValueError):
            continue
    raise MemoryError("the system refuses a large mapping; lift any ulimit -v")


class Arena:
    def __init__(self) -> None:
        self._mapping = untouched_mapping()
        self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._mapping))
        self._offset = 0

    def holds(self, address: int) -> bool:
        return 0 <= address - self._base < len(self._mapping)

    def take(self, size: int) -> int:
        if self._offset + size > len(self._mapping):
            self._offset = 0
        address = self._base + self._offset
        self._offset += -(-max(size, 1) // _ALIGNMENT) * _ALIGNMENT
        return address
