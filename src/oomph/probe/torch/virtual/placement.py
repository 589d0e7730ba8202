"""Which tensors may meet in one operation, and PyTorch's own error for those that may not."""

from typing import Any, List, Optional, Sequence

from ...dry.ledger import HOST
from .compat import VERSION, Tensor
from .memory import Memory

# They move data between devices, or only look at the shape of one of their arguments.
_MIX_FREELY = frozenset(
    ("copy_", "copy", "_to_copy", "_copy_from", "_foreach_copy_", "fill_", "fill", "resize_as_", "is_same_size")
)
if VERSION >= (2, 15):  # `x[rows] = 1` may come to this, with rows that C++ would have moved
    _MIX_FREELY |= {"index_fill_"}
_TAKE_LENGTHS = ("_pack_padded_sequence", "_ctc_loss")  # which may stay on the host, as may CTC's targets
_PUTS = ("index_put_", "index_put", "_index_put_impl_", "_unsafe_index_put")


def name_of(device: int) -> str:
    return "cpu" if device == HOST else f"cuda:{device}"


class Placement:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._trains_a_host_scalar = False  # autograd would move its gradient to the host, which is not followed

    def check(self, name: str, args: Any, tensors: List[Any], written: List[Any]) -> None:
        """For an operation whose tensors are not all on one device."""
        if name in _MIX_FREELY or name in _TAKE_LENGTHS or "::" in name or not self._memory.knows_the_host:
            return
        if name in ("index", "_unsafe_index"):
            self._check_indices(args[0], tensors[1:])
        elif name in _PUTS:  # the indices, and a single value, are moved to where they are needed
            self.check_together([args[0], args[2]] if args[2].dim() else [])
        elif name.startswith(("_foreach", "_fused", "_amp_")):
            self._check_lists(args)
        else:
            self.check_together(tensors, [] if self._trains_a_host_scalar else written)

    def _check_indices(self, source: Any, indices: List[Any]) -> None:
        device = self._memory.device_of(source)
        if any(self._memory.device_of(index) not in (HOST, device) for index in indices):
            raise RuntimeError(
                f"indices should be either on cpu or on the same device as the indexed tensor ({name_of(device)})"
            )

    def _check_lists(self, args: Any) -> None:
        """PyTorch groups such lists by device in C++, which sees none here. So a mixed one is no fault of the job's."""
        lists = [found for found in args if isinstance(found, list) and found and isinstance(found[0], Tensor)]
        if lists and len(set(map(self._memory.device_of, lists[0]))) == 1:
            for alike in zip(*lists):
                self.check_together([tensor for tensor in alike if tensor.dim()])

    def check_together(self, tensors: Sequence[Any], written: Sequence[Any] = ()) -> None:
        if not self._memory.knows_the_host:
            return
        first: Optional[int] = None
        for tensor in tensors:
            device = self._memory.device_of(tensor)
            is_read_as_a_number = not tensor.dim() and not any(tensor is target for target in written)
            if is_read_as_a_number and device == HOST:
                self._trains_a_host_scalar = self._trains_a_host_scalar or tensor.requires_grad
                continue
            if not tensor.numel():
                continue
            if first is not None and device != first:
                raise RuntimeError(
                    "Expected all tensors to be on the same device, but found at least two devices, "
                    f"{name_of(max(first, device))} and {name_of(min(first, device))}!"
                )
            first = device
