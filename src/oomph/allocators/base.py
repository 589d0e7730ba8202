"""What the allocators share: their counters, their keys, and how they fail."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from contextlib import suppress

from oomph.allocators.blocks import Block

ENDLESS = 1 << 62


class OutOfMemory(Exception):
    """The allocator stays usable. It has first given back what the real one would."""

    def __init__(self, requested: int, allocated: int, reserved: int) -> None:
        super().__init__(f"no room for {requested} bytes, with {allocated} allocated and {reserved} reserved")
        self.requested, self.allocated, self.reserved = requested, allocated, reserved


class Allocator(ABC):
    def __init__(self) -> None:
        self.allocated = self.reserved = self.peak_allocated = self.peak_reserved = 0
        self._live: dict[Hashable, Block | None] = {}
        self._lowest_address = 0

    def alloc(self, key: Hashable, size: int) -> int:
        """Returns the address."""
        if key in self._live:
            raise ValueError(f"{key!r} is allocated already")
        if size <= 0:
            self._live[key] = None
            return 0
        block = self._take(size)
        if block is None:
            raise OutOfMemory(size, self.allocated, self.reserved)
        self._use(key, block)
        return block.address

    def free(self, key: Hashable) -> None:
        if block := self._live.pop(key):
            self.allocated -= block.size
            block.is_used = False
            block.pool.add_merged(block)

    def borrow(self, size: int) -> None:
        """Takes a block if there is room for it, and frees it at once."""
        with suppress(OutOfMemory):
            self.alloc(self, size)
            self.free(self)

    @abstractmethod
    def empty_cache(self) -> None: ...

    def address_from_driver(self, size: int) -> int:
        """Ties go to the lowest address, so the order matters. A real driver's addresses mostly fall."""
        self._lowest_address -= size
        return self._lowest_address

    @abstractmethod
    def _take(self, size: int) -> Block | None:
        """A block that is in no pool, and cut to the size that it keeps."""

    def _use(self, key: Hashable, block: Block) -> None:
        block.is_used = True
        self._live[key] = block
        self.allocated += block.size
        if self.allocated > self.peak_allocated:
            self.peak_allocated = self.allocated


def round_up(size: int, grain: int) -> int:
    return -(-size // grain) * grain
