"""What an operation returns, from the shapes of its arguments alone."""

from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

from . import compat
from .compat import Tensor, torch

_MOST_CACHED = 100_000


class Fresh(NamedTuple):
    dtype: Any
    shape: Tuple[int, ...]
    stride: Tuple[int, ...]
    size: int

    @staticmethod
    def like(tensor: Any) -> "Fresh":
        return Fresh(tensor.dtype, tuple(tensor.shape), tensor.stride(), tensor.untyped_storage().nbytes())


class Given(NamedTuple):
    """One of the arguments, which the operation may have resized."""

    position: int
    resized: Optional[Fresh]


class Layout:
    """`result` is the operation's result, with a Fresh or a Given in place of each tensor."""

    def __init__(self, result: Any, twins: Sequence[Any], before: Sequence[Any]) -> None:
        self.fresh: List[Fresh] = []
        self.resized: List[Given] = []
        self.is_view = False
        self.temporaries: List[int] = []  # the sizes that a GPU's kernel holds while it runs
        self.is_transposed = False  # cuDNN copies a convolution's operands into another layout
        self._positions = {id(twin): index for index, twin in enumerate(twins)}
        self._storages = {compat.storage_id(twin) for twin in twins}
        self._before = before
        self.result = mapped(result, self._describe)
        del self._positions, self._storages, self._before

    def _describe(self, tensor: Any) -> Any:
        position = self._positions.get(id(tensor))
        if position is not None and tensor.shape == self._before[position]:
            return Given(position, None)
        fresh = Fresh.like(tensor)
        if position is not None:
            self.resized.append(Given(position, fresh))
            return self.resized[-1]
        self.is_view = self.is_view or compat.storage_id(tensor) in self._storages
        self.fresh.append(fresh)
        return fresh


def mapped(value: Any, change: Callable[[Any], Any], kinds: Any = Tensor) -> Any:
    if isinstance(value, kinds):
        return change(value)
    if isinstance(value, (list, tuple)) and not isinstance(value, torch.Size):
        parts = [mapped(part, change, kinds) for part in value]
        return parts if isinstance(value, list) else tuple(parts)
    return value


def tensors_in(value: Any) -> List[Any]:
    if isinstance(value, Tensor):
        return [value]
    found: List[Any] = []
    mapped(value, found.append)
    return found


def signature(values: Any, tensors: List[Any], ignores_numbers: bool) -> Any:
    """Everything about the arguments that a result's shape can depend on. It also gathers the tensors."""
    parts: List[Any] = []
    for value in values:
        kind = type(value)
        if isinstance(value, Tensor):
            tensors.append(value)
            parts.append((value.dtype, value.shape, value.stride()))
        elif kind is list or kind is tuple:
            parts.append(signature(value, tensors, ignores_numbers))
        elif kind is float and ignores_numbers:  # a learning rate changes with every step
            parts.append(kind)
        else:
            parts.append((kind, value) if kind.__module__ != "torch._C" else kind)
    return tuple(parts)


def meta(shape: Sequence[int], dtype: Any) -> Any:
    return torch.empty(shape, dtype=dtype, device="meta")


class Shapes:
    def __init__(self) -> None:
        self._known: Dict[Any, Layout] = {}

    def cached(self, key: Any) -> Optional[Layout]:
        return self._known.get(key)

    def work_out(self, key: Any, function: Any, args: Any, kwargs: Dict[str, Any]) -> Layout:
        """Runs `function` on meta tensors. A key of None is not remembered."""
        twins: List[Any] = []

        def twin(tensor: Any) -> Any:
            twins.append(torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta"))
            return twins[-1]

        args, kwargs = mapped(args, twin), {name: mapped(value, twin) for name, value in kwargs.items()}
        if "device" in kwargs:
            kwargs["device"] = "meta"
        if "generator" in kwargs:
            kwargs["generator"] = None
        before = [twin.shape for twin in twins]
        layout = Layout(function(*args, **kwargs), twins, before)
        if len(self._known) > _MOST_CACHED:
            self._known.clear()
        if key is not None:
            self._known[key] = layout
        return layout
