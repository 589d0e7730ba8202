"""The kernel that `scaled_dot_product_attention` takes on a GPU, by card, operands and PyTorch's version.

It follows aten/src/ATen/native/transformers/cuda/sdp_utils.cpp, and attention.cpp beside it.
"""

import os
from typing import Any, Dict, NamedTuple, Optional, Tuple

from . import compat
from .compat import VERSION, aten, torch

_HALVES = (torch.float16, torch.bfloat16)
_MATH, _FLASH, _EFFICIENT, _CUDNN = range(4)  # as SDPBackend numbers them


class _Call(NamedTuple):
    capability: Tuple[int, int]
    query: Any
    key: Any
    value: Any
    mask: Any
    dropout: float
    is_causal: bool
    scale: Optional[float]
    is_grouped: bool

    @property
    def operands(self) -> Tuple[Any, Any, Any]:
        return self.query, self.key, self.value

    @property
    def keeps_graph(self) -> bool:
        return bool(torch.is_grad_enabled() and any(tensor.requires_grad for tensor in self.operands))

    def has_heads_for(self, takes_groups: bool) -> bool:
        heads, key_heads, value_heads = (tensor.shape[1] for tensor in self.operands)
        is_broadcast = VERSION >= (2, 14) and key_heads == 1
        return bool(
            key_heads == value_heads and (key_heads == heads or (takes_groups and (self.is_grouped or is_broadcast)))
        )


def prefer_cudnn_where_pytorch_does(capability: Tuple[int, int]) -> None:
    """On Hopper and on Blackwell's data-centre cards, with the cuDNN that CUDA 13 builds have had since 2.11."""
    has_new_cudnn = VERSION >= (2, 11) and compat.cuda_version() >= (13, 0)
    if has_new_cudnn and capability[0] in (9, 10) and os.environ.get("TORCH_CUDNN_SDPA_DEPRIORITIZED") != "1":
        compat.set_attention_order([_CUDNN, _FLASH, _EFFICIENT, _MATH])


def attend(
    capability: Tuple[int, int], query: Any, key: Any, value: Any, attn_mask: Any = None, dropout_p: float = 0.0,
    is_causal: bool = False, *, scale: Optional[float] = None, enable_gqa: bool = False,
) -> Any:  # fmt: skip
    call = _Call(capability, query, key, value, attn_mask, dropout_p, is_causal, scale, enable_gqa)
    is_dense = all(t.dim() == 4 and t.stride(-1) == 1 and t.numel() and len(t) == len(query) for t in call.operands)
    for backend in compat.attention_order() or (_FLASH, _EFFICIENT, _MATH, _CUDNN):
        if backend in _KERNELS:
            is_usable, run = _KERNELS[backend]
            if (is_dense or backend == _MATH) and is_usable(call):
                return run(call)
    raise RuntimeError("No available kernel. Aborting execution.")


def _can_use_flash(call: _Call) -> bool:
    width, is_first_release = call.query.shape[-1], VERSION < (2, 2)
    is_small_card = call.capability[0] == 12 or (8, 6) <= call.capability <= (8, 9)
    if is_first_release:
        takes_width = width % 8 == 0 and width <= (64 if is_small_card and call.keeps_graph else 128)
    elif is_small_card and call.keeps_graph:
        takes_width = width <= 192 or (224 < width <= 256 and not call.dropout)
    else:
        takes_width = width <= 256
    return bool(
        torch.backends.cuda.flash_sdp_enabled()
        and call.capability >= ((7, 5) if is_first_release else (8, 0))
        and (call.query.dtype == torch.float16 or (call.query.dtype in _HALVES and call.capability >= (8, 0)))
        and call.mask is None
        and takes_width
        and width == call.value.shape[-1]
        and call.has_heads_for(takes_groups=True)
        and (is_first_release or not call.is_causal or call.query.shape[2] == call.key.shape[2])
    )


def _flash(call: _Call) -> Any:
    width = call.query.shape[-1]
    padded = [torch.nn.functional.pad(t, (0, -width % 8)) if width % 8 else t for t in call.operands]
    output = aten._scaled_dot_product_flash_attention(*padded, call.dropout, call.is_causal, scale=call.scale)[0]
    return output[..., :width] if width % 8 else output


def _can_use_efficient(call: _Call) -> bool:
    dtype, is_ampere = call.query.dtype, call.capability >= (8, 0)
    alignment = 4 if is_ampere else 1
    if dtype in _HALVES and call.capability >= (7, 0):
        alignment = 8
    return bool(
        torch.backends.cuda.mem_efficient_sdp_enabled()
        and call.capability >= (5, 0)
        and (dtype in (torch.float16, torch.float32) or (dtype == torch.bfloat16 and is_ampere))
        and call.has_heads_for(takes_groups=VERSION >= (2, 14))
        and call.query.shape[-1] % alignment == call.value.shape[-1] % alignment == 0
    )


def _efficient(call: _Call) -> Any:
    mask = _added_mask(call)
    if mask is not None:
        if any(stride % 8 for stride in mask.stride()[:-1]) or mask.stride(-1) != 1:
            length = mask.shape[-1]
            mask = torch.nn.functional.pad(mask, (0, 8 - length % 8))[..., :length]
        mask = mask.expand(*call.query.shape[:3], call.key.shape[2])
    kernel = aten._scaled_dot_product_efficient_attention
    return kernel(*call.operands, mask, call.keeps_graph, call.dropout, call.is_causal, scale=call.scale)[0]


def _can_use_cudnn(call: _Call) -> bool:
    widths = (call.query.shape[-1], call.value.shape[-1])
    takes_wide_heads = VERSION >= (2, 14) and call.capability[0] in (9, 10) and widths in ((192, 128), (256, 256))
    return bool(
        VERSION >= (2, 5)
        and torch.backends.cuda.cudnn_sdp_enabled()
        and call.capability >= (8, 0)
        and call.query.dtype in _HALVES
        and not (call.mask is not None and call.mask.requires_grad)
        and (takes_wide_heads or all(width <= 128 and width % 8 == 0 for width in widths))
        and call.key.shape[2] > 1
        and call.has_heads_for(takes_groups=VERSION >= (2, 7))
        and (VERSION < (2, 14) or (16 * call.dropout) % 1 == 0)
        and (not torch.are_deterministic_algorithms_enabled() or torch.is_deterministic_algorithms_warn_only_enabled())
    )


def _cudnn(call: _Call) -> Any:
    kernel, mask = aten._scaled_dot_product_cudnn_attention, _added_mask(call)
    return kernel(*call.operands, mask, call.keeps_graph, call.dropout, call.is_causal, scale=call.scale)[0]


def _math(call: _Call) -> Any:
    options: Dict[str, Any] = {"enable_gqa": True} if call.is_grouped else {}  # an argument since 2.5
    kernel = aten._scaled_dot_product_attention_math
    return kernel(*call.operands, _added_mask(call), call.dropout, call.is_causal, scale=call.scale, **options)[0]


def _added_mask(call: _Call) -> Any:
    """Every kernel adds its mask to the scores, so a mask of truth values is converted."""
    if call.mask is None or call.mask.dtype != torch.bool:
        return call.mask
    return torch.where(call.mask, call.query.new_zeros(()), call.query.new_full((), -float("inf")))


_KERNELS = {
    _FLASH: (_can_use_flash, _flash),
    _EFFICIENT: (_can_use_efficient, _efficient),
    _CUDNN: (_can_use_cudnn, _cudnn),
    _MATH: (lambda call: torch.backends.cuda.math_sdp_enabled(), _math),
}
