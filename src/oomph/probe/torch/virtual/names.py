"""Makes a tensor answer to the device in its block, and move when it is told to."""

import functools
from typing import Any, Optional

from ...dry.ledger import HOST
from . import compat
from .compat import Tensor, TensorBase, torch
from .memory import Memory

_FROM_DATA = ("tensor", "as_tensor", "asarray", "sparse_coo_tensor")
_LIKE = ("empty_like", "zeros_like", "ones_like", "full_like", "rand_like", "randn_like", "randint_like")
_NEW = ("new_empty", "new_zeros", "new_ones", "new_full", "new_empty_strided")
_LEGACY_TYPES = {
    "Float": "float32", "Double": "float64", "Half": "float16", "BFloat16": "bfloat16", "Long": "int64",
    "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8", "Bool": "bool",
}  # fmt: skip


def attach(memory: Memory) -> None:
    _answers(memory)
    _moves(memory)
    _constructors(memory)
    _legacy_types(memory)


def _answers(memory: Memory) -> None:
    gpu = functools.lru_cache(maxsize=None)(lambda index: torch.device("cuda", index))

    def device(tensor: Any) -> Any:
        index = memory.device_of(tensor)
        return TensorBase.device.__get__(tensor) if index == HOST else gpu(index)

    Tensor.device = property(device)
    Tensor.is_cuda = property(lambda tensor: memory.device_of(tensor) != HOST)
    Tensor.is_cpu = property(lambda tensor: device(tensor).type == "cpu")
    Tensor.get_device = lambda tensor: memory.device_of(tensor)
    Tensor.pin_memory = lambda tensor, *args, **kwargs: tensor
    Tensor.is_pinned = lambda tensor, *args, **kwargs: False
    Tensor.record_stream = lambda tensor, stream: None

    as_array = Tensor.numpy

    def numpy(tensor: Any, *, force: bool = False) -> Any:
        if not force and tensor.is_cuda:
            raise TypeError(
                f"can't convert {tensor.device} device type tensor to numpy. "
                "Use Tensor.cpu() to copy the tensor to host memory first."
            )
        return as_array(tensor, force=force)

    Tensor.numpy = numpy
    export = Tensor.__dlpack__

    def to_dlpack(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        memory.knows_the_host = memory.knows_the_host and not tensor.is_cuda  # it may come back without its block
        return export(tensor, *args, **kwargs)

    Tensor.__dlpack__ = to_dlpack

    def on_the_cpu(make: Any) -> Any:
        def make_wrapper(*args: Any, **kwargs: Any) -> Any:
            if kwargs.get("device") is not None and memory.device_named(kwargs["device"]) is not None:
                kwargs["device"] = "cpu"  # autograd would look for the GPU's streams
            return make(*args, **kwargs)

        return make_wrapper

    compat.around_wrapper_subclasses(on_the_cpu)


def _moves(memory: Memory) -> None:
    def to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.nn.parameter.is_lazy(tensor):
            with compat.without_overrides():
                return to(tensor.data, *args, **kwargs).as_subclass(tensor.__class__)
        copy = kwargs.pop("copy", False)
        if args and isinstance(args[0], Tensor):
            args = (args[0].device, args[0].dtype, *args[1:])
        flags = [value for value in args if isinstance(value, bool)]
        if len(flags) == 2:
            args, copy = args[:-1], flags[1]
        with compat.without_overrides():
            device, dtype, _, form = compat.parse_to(*args, **kwargs)
        target = None if device is None else memory.device_named(device)
        if target is None or tensor.is_meta:
            return TensorBase.to(tensor, *args, copy=copy, **kwargs)
        source, form = memory.device_of(tensor), form or torch.preserve_format
        with memory.targeting(target):
            moved = TensorBase.to(
                tensor, dtype=dtype or tensor.dtype, copy=copy or target != source, memory_format=form
            )
        if target != source and moved.grad_fn is not None:
            moved.grad_fn.register_hook(functools.partial(move_back, tensor.device))
        return moved

    def move_back(device: Any, gradients: Any, given: Any) -> Any:
        """To autograd both were on the CPU."""
        return tuple(None if gradient is None else to(gradient, device) for gradient in gradients)

    def cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        return to(tensor, "cuda" if device is None else device, **kwargs)

    def type(tensor: Any, dtype: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        if dtype is None:
            name = TensorBase.type(tensor)
            return name.replace("torch.", "torch.cuda.") if tensor.is_cuda else name
        if isinstance(dtype, torch.dtype):
            return to(tensor, dtype)
        if isinstance(dtype, str):
            dtype = getattr(torch.cuda if ".cuda." in dtype else torch, dtype.rpartition(".")[2])
        if dtype is Tensor:
            return to(tensor, "cpu", torch.get_default_dtype())
        return to(tensor, (tensor.device if tensor.is_cuda else "cuda") if dtype.is_cuda else "cpu", dtype.dtype)

    Tensor.to, Tensor.cuda, Tensor.type = to, cuda, type
    Tensor.cpu = lambda tensor, **kwargs: to(tensor, "cpu", **kwargs)
    Tensor.type_as = lambda tensor, other: to(tensor, other)


def _constructors(memory: Memory) -> None:
    """Those that C++ would send to the real device itself, or that inherit a device from a tensor."""

    def from_data(make: Any) -> Any:
        @functools.wraps(make)
        def made(*args: Any, device: Any = None, **kwargs: Any) -> Any:
            device = compat.default_device() if device is None else device
            if device is None or memory.device_named(device) is None:
                return make(*args, device=device, **kwargs)
            kwargs.pop("pin_memory", None)
            wants_gradient = kwargs.pop("requires_grad", False)
            tensor = make(*args, device="cpu", **kwargs).to(device)
            return tensor.requires_grad_() if wants_gradient else tensor

        return made

    def like(make: Any) -> Any:
        @functools.wraps(make)
        def made(*args: Any, device: Any = None, **kwargs: Any) -> Any:
            if device is None:
                return make(*args, **kwargs)
            target = memory.device_named(device)
            with memory.targeting(target):
                return make(*args, device=_true_device(memory, device, args[0]), **kwargs)

        return made

    def new_tensor(tensor: Any, data: Any, dtype: Any = None, device: Any = None, **kwargs: Any) -> Any:
        return torch.tensor(
            data, dtype=dtype or tensor.dtype, device=tensor.device if device is None else device, **kwargs
        )

    def new(tensor: Any, *args: Any, device: Any = None, **kwargs: Any) -> Any:
        return TensorBase.new(tensor, *args, **kwargs).to(tensor.device if device is None else device)

    for name in _FROM_DATA:
        setattr(torch, name, from_data(getattr(torch, name)))
    for owner, names in ((torch, _LIKE), (Tensor, _NEW)):
        for name in names:
            setattr(owner, name, like(getattr(owner, name)))
    Tensor.new_tensor, Tensor.new = new_tensor, new


def _true_device(memory: Memory, device: Any, model: Any) -> Optional[Any]:
    """None inherits the CPU, without looking like a request for the host to a subclass that calls back."""
    if memory.device_named(device) is None:
        return device
    return "cpu" if model.is_meta else None


class _LegacyType(type):
    dtype: Any

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return torch.empty(0, dtype=cls.dtype, device="cpu").new(*args).cuda(device)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.is_cuda and value.dtype == cls.dtype


def _legacy_types(memory: Memory) -> None:
    for name, dtype in _LEGACY_TYPES.items():
        facts = {"dtype": getattr(torch, dtype), "is_cuda": True, "__module__": "torch.cuda"}
        setattr(torch.cuda, f"{name}Tensor", _LegacyType(f"{name}Tensor", (), facts))
    set_default = torch.set_default_tensor_type

    def set_default_tensor_type(kind: Any) -> None:
        kind = getattr(torch.cuda, kind.rpartition(".")[2]) if isinstance(kind, str) and ".cuda." in kind else kind
        if isinstance(kind, _LegacyType):  # torch.Tensor() would then be on the GPU too, which is not followed
            memory.knows_the_host = False
        torch.set_default_device("cuda" if isinstance(kind, _LegacyType) else None)
        torch.set_default_dtype(kind.dtype) if isinstance(kind, _LegacyType) else set_default(kind)

    torch.set_default_tensor_type = set_default_tensor_type
