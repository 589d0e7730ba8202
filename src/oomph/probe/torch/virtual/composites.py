"""Operations that take another path on a GPU than on the CPU, and so keep other tensors for backward."""

import functools
from typing import Any, Dict, Optional

from ...dry.ledger import HOST
from ...dry.session import DryRun
from . import attention, compat
from .compat import VERSION, aten, torch
from .memory import Memory
from .steps import Steps


def attach(run: DryRun, memory: Memory, steps: Steps) -> None:
    """Each path returns None where the GPU does as the CPU does."""
    capability = tuple(run.settings["capability"])
    attention.prefer_cudnn_where_pytorch_does(capability)
    paths: Dict[str, Any] = {
        "dropout": _dropout,
        "softmax.int": functools.partial(_softmax, aten._softmax),
        "log_softmax.int": functools.partial(_softmax, aten._log_softmax),
        "scaled_dot_product_attention": functools.partial(attention.attend, capability),
    }
    if VERSION >= (2, 9):
        paths["rms_norm"] = functools.partial(_rms_norm, steps)

    def choose(operation: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        with compat.without_overrides():
            result = path(*args, **kwargs) if memory.device_of(args[0]) != HOST else None
            return compat.decompose(operation, *args, **kwargs) if result is None else result

    for name, path in paths.items():
        compat.replace_composite(name, functools.partial(choose, compat.operator(name), path))


def _dropout(source: Any, rate: float, is_training: bool) -> Any:
    """The mask is one byte an element, not a float."""
    return aten.native_dropout(source, rate, True)[0] if is_training and 0 < rate < 1 and source.numel() else None


def _softmax(kernel: Any, source: Any, dim: int, dtype: Any = None) -> Any:
    return kernel(source, dim, True) if source.dtype == torch.float16 and dtype == torch.float32 else None


def _rms_norm(steps: Steps, source: Any, shape: Any, weight: Any = None, eps: Optional[float] = None) -> Any:
    if weight is not None and weight.dtype != source.dtype:
        return None
    return _FusedNorm.apply(source.contiguous(), weight, len(shape), steps)


class _FusedNorm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, source: Any, weight: Any, axes: int, steps: Steps) -> Any:
        def make() -> Any:
            scales = source.new_empty(source.shape[:-axes], dtype=torch.float32)
            return source.clone(), scales

        result, scales = steps.as_one("_fused_rms_norm", (source, weight), make)
        context.save_for_backward(source, weight, scales)
        context.steps = steps
        return result

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        saved = context.saved_tensors

        def make() -> Any:
            return [like.clone() if is_wanted else None for like, is_wanted in zip(saved[:2], context.needs_input_grad)]

        return (*context.steps.as_one("_fused_rms_norm_backward", (gradient, *saved), make), None, None)
