"""Arrays and their blocks.

Every array is a true jax.Array on the CPU, over memory that is lent to it here. A small one has values. A hollow one
points into one huge mapping that nothing touches, so it costs no RAM, and code that does read it finds zeros.
"""

import ctypes
import weakref
from typing import Any, List, Optional, Tuple

from ...core.arena import Arena
from ...dry.ledger import HOST, Block, Ledger, Origin
from ...guard import made_up
from . import compat
from .compat import jax, np

_ALIGNMENT = 64  # XLA copies what is less aligned


def bytes_of(shape: Tuple[int, ...], dtype: Any) -> int:
    bits = 8 if dtype.kind == "b" or dtype == jax.dtypes.float0 else int(jax.dtypes.itemsize_bits(dtype))
    return -(-int(np.prod(shape, dtype=object)) * bits // 8)


class Lease:
    """Dies with the last array that uses its block. A donated array passes it on to a result."""

    def __init__(self, ledger: Ledger, block: Block, role: int) -> None:
        made_up.begin()
        self.ledger, self.block = ledger, block
        self.values: Any = None  # of a single number: its array's own memory
        ledger.add(block, role)

    def __del__(self) -> None:
        self.ledger.release(self.block)


class Memory:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._leases: Any = weakref.WeakValueDictionary()  # by address
        self._arena: Optional[Arena] = None
        self._window: Any = ctypes.c_char * (1 << 60)
        self.uses_gpu = not ledger.counts_host

    def lease(self, size: int, device: Any, origin: Origin, role: int) -> Lease:
        return Lease(self._ledger, Block(size, device.id if self.uses_gpu else HOST, origin), role)

    def leases_of(self, array: Any) -> List[Optional[Lease]]:
        """One for each device."""
        return [self._leases.get(shard.unsafe_buffer_pointer()) for shard in compat.shards_of(array)]

    def block_of(self, array: Any) -> Optional[Block]:
        return next((lease.block for lease in self.leases_of(array) if lease), None)

    def number_in(self, value: Any) -> Optional[int]:
        """The whole number that an array truly holds, if it does."""
        if type(value) is not compat.Array or value.shape or value.dtype.kind not in "iu":
            return None
        lease = next(filter(None, self.leases_of(value)), None)
        return int(lease.values) if lease and lease.block.is_known else None

    def zeros(self, shape: Tuple[int, ...], dtype: Any) -> Any:
        """NumPy's view of zeros that cost nothing."""
        return self._view(self._address(shape, dtype), shape, dtype)[1]

    def array(self, shape: Tuple[int, ...], dtype: Any, device: Any, lease: Lease, values: Any, is_known: bool) -> Any:
        """With None for values, it is hollow."""
        owner = None if values is None else np.empty(int(np.prod(shape)) * dtype.itemsize + _ALIGNMENT, np.uint8)
        address = self._address(shape, dtype) if owner is None else -(-owner.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        window, view = self._view(address, shape, dtype)
        if owner is not None:
            view[...] = values
            if not shape:
                lease.values = np.ndarray((), dtype, owner, address - owner.ctypes.data)
        lease.block.has_data, lease.block.is_known = values is not None, is_known
        array = compat.over(view, device)
        if array.unsafe_buffer_pointer() == address:
            window.keeps = (lease, owner)
        else:  # XLA packs types of less than a byte into memory of its own
            weakref.finalize(array, id, lease)
        self._leases[array.unsafe_buffer_pointer()] = lease
        return array

    def _address(self, shape: Tuple[int, ...], dtype: Any) -> int:
        self._arena = self._arena or Arena()
        return self._arena.take(int(np.prod(shape, dtype=object)) * dtype.itemsize)

    def _view(self, address: int, shape: Tuple[int, ...], dtype: Any) -> Tuple[Any, Any]:
        window = self._window.from_address(address)
        size = int(np.prod(shape, dtype=object)) * dtype.itemsize
        return window, np.frombuffer(window, np.uint8, size).view(dtype).reshape(shape)
