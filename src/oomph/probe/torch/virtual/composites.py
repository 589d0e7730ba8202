"""Operations that take another path on a GPU than on the CPU, and so keep other tensors for backward."""

import functools
from typing import Any, Optional

from ...dry.ledger import HOST
from ...dry.session import DryRun
from . import compat
from .compat import aten, torch
from .memory import Memory
from .steps import Steps

_HALVES = (torch.float16, torch.bfloat16)


def attach(run: DryRun, memory: Memory, steps: Steps) -> None:
    """Each path returns None where the GPU does as the CPU does."""
    paths = {
        "dropout": _dropout,
        "softmax.int": functools.partial(_softmax, aten._softmax),
        "log_softmax.int": functools.partial(_softmax, aten._log_softmax),
        "rms_norm": functools.partial(_rms_norm, steps),
        "scaled_dot_product_attention": functools.partial(_attention, tuple(run.settings["capability"])),
    }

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


def _attention(
    capability: Any, query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: Optional[float] = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    """The choice of kernel, after aten/src/ATen/native/transformers/cuda/sdp_utils.cpp."""
    mask, width, backends = attn_mask, query.shape[-1], torch.backends.cuda
    operands = (query, key, value)
    is_plain = all(t.dim() == 4 and t.stride(-1) == 1 and t.numel() and t.shape[0] == query.shape[0] for t in operands)
    if (
        is_plain
        and backends.flash_sdp_enabled()
        and capability >= (8, 0)
        and query.dtype in _HALVES
        and mask is None
        and width == value.shape[-1] <= 256
        and (enable_gqa or key.shape[1] == query.shape[1])
        and not (is_causal and query.shape[2] != key.shape[2])
    ):
        padded = [torch.nn.functional.pad(t, (0, -width % 8)) if width % 8 else t for t in operands]
        output = aten._scaled_dot_product_flash_attention(*padded, dropout_p, is_causal, scale=scale)[0]
        return output[..., :width] if width % 8 else output
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, query.new_zeros(()), query.new_full((), -float("inf")))
    is_half = query.dtype in _HALVES
    alignment = (8 if is_half else 4) if capability >= (8, 0) else 8 if is_half and capability >= (7, 0) else 1
    if (
        is_plain
        and backends.mem_efficient_sdp_enabled()
        and capability >= (5, 0)
        and (query.dtype in (torch.float16, torch.float32) or (is_half and capability >= (8, 0)))
        and key.shape[1] == value.shape[1] == query.shape[1]
        and width % alignment == value.shape[-1] % alignment == 0
    ):
        if mask is not None:
            if any(stride % 8 for stride in mask.stride()[:-1]) or mask.stride(-1) != 1:
                length = mask.shape[-1]
                mask = torch.nn.functional.pad(mask, (0, 8 - length % 8))[..., :length]
            mask = mask.expand(*query.shape[:3], key.shape[2])
        keeps_graph = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in operands)
        efficient = aten._scaled_dot_product_efficient_attention
        return efficient(*operands, mask, keeps_graph, dropout_p, is_causal, scale=scale)[0]
    math = aten._scaled_dot_product_attention_math
    return math(*operands, mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa)[0]
