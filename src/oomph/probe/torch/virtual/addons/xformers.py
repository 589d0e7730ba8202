"""xFormers' attention, on the kernels that PyTorch took from it."""

from typing import Any

from .. import compat
from ..compat import Tensor, torch


def memory_efficient_attention(
    query: Any, key: Any, value: Any, attn_bias: Any = None, p: float = 0.0, scale: Any = None, **choices: Any
) -> Any:
    """Each operand is (batch, length, width), with heads, or groups and heads, before the width."""
    mask = attn_bias if isinstance(attn_bias, Tensor) else None
    if mask is not None and mask.dim() != 4:
        mask = mask.unsqueeze(1) if mask.dim() == 3 else mask.flatten(1, 2)
    operands = [
        tensor.reshape(*tensor.shape[:2], -1, tensor.shape[-1]).transpose(1, 2) for tensor in (query, key, value)
    ]
    with compat.without_autocast():
        result = torch.nn.functional.scaled_dot_product_attention(*operands, mask, p, scale=scale)
    return result.transpose(1, 2).reshape(*query.shape[:-1], value.shape[-1])


class AttentionBias:
    """A mask that is described and never made, so it takes no memory."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    @classmethod
    def from_seqlens(cls, *args: Any, **kwargs: Any) -> "AttentionBias":
        return cls()

    def make_causal(self, *args: Any, **kwargs: Any) -> "AttentionBias":
        return self

    make_local_attention = make_causal_from_bottomright = make_causal


_MASKS = (
    "LowerTriangularMask", "LowerTriangularFromBottomRightMask", "LocalAttentionFromBottomRightMask",
    "BlockDiagonalMask", "BlockDiagonalCausalMask",
)  # fmt: skip
SUBMODULES = ("ops", "fmha", "attn_bias")
NAMES = {
    "memory_efficient_attention": memory_efficient_attention,
    "unbind": torch.unbind,
    "AttentionBias": AttentionBias,
    **{name: type(name, (AttentionBias,), {}) for name in _MASKS},
}
