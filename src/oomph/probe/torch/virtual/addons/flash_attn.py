"""FlashAttention's functions, on PyTorch's own copy of its kernel. Windows and masks change no allocation."""

from typing import Any

from ..compat import aten, torch


def flash_attn_func(
    q: Any, k: Any, v: Any, dropout_p: float = 0.0, softmax_scale: Any = None, causal: bool = False,
    window_size: Any = (-1, -1), softcap: float = 0.0, alibi_slopes: Any = None, deterministic: bool = False,
    return_attn_probs: bool = False,
) -> Any:  # fmt: skip
    if not q.is_cuda:
        raise RuntimeError("FlashAttention needs its tensors on a GPU")
    if torch.cuda.get_device_capability() < (8, 0):
        raise RuntimeError("FlashAttention needs an Ampere GPU or a later one")
    if any(tensor.dtype not in (torch.float16, torch.bfloat16) for tensor in (q, k, v)):
        raise RuntimeError("FlashAttention needs float16 or bfloat16")
    width = q.shape[-1]
    padded = [torch.nn.functional.pad(tensor, (0, -width % 8)) if width % 8 else tensor for tensor in (q, k, v)]
    operands = [tensor.transpose(1, 2) for tensor in padded]
    result, sums = aten._scaled_dot_product_flash_attention(*operands, dropout_p, causal, scale=softmax_scale)[:2]
    result = result.transpose(1, 2).contiguous()
    result = result[..., :width] if width % 8 else result
    return (result, sums, None) if return_attn_probs else result


def flash_attn_varlen_func(
    q: Any, k: Any, v: Any, cu_seqlens_q: Any, cu_seqlens_k: Any, max_seqlen_q: Any, max_seqlen_k: Any,
    dropout_p: float = 0.0, softmax_scale: Any = None, causal: bool = False, window_size: Any = (-1, -1),
    softcap: float = 0.0, alibi_slopes: Any = None, deterministic: bool = False, return_attn_probs: bool = False,
    block_table: Any = None,
) -> Any:  # fmt: skip
    """Memory follows the number of tokens, however they are divided into sequences."""
    q, k, v = (tensor.unsqueeze(0) for tensor in (q, k, v))
    result, sums, _ = flash_attn_func(q, k, v, dropout_p, softmax_scale, causal, return_attn_probs=True)
    return (result.squeeze(0), sums.squeeze(0), None) if return_attn_probs else result.squeeze(0)


def _varlen_qkvpacked(qkv: Any, cu_seqlens: Any, max_seqlen: Any, *args: Any, **kwargs: Any) -> Any:
    q, k, v = qkv.unbind(1)
    return flash_attn_varlen_func(q, k, v, cu_seqlens, cu_seqlens, max_seqlen, max_seqlen, *args, **kwargs)


def unpad_input(hidden_states: Any, attention_mask: Any, unused_mask: Any = None) -> Any:
    used = attention_mask.sum(-1, dtype=torch.int32)
    kept = attention_mask if unused_mask is None else attention_mask + unused_mask
    lengths, indices = kept.sum(-1, dtype=torch.int32), kept.flatten().nonzero().flatten()
    starts = torch.nn.functional.pad(lengths.cumsum(0, dtype=torch.int32), (1, 0))
    return hidden_states.flatten(0, 1)[indices], indices, starts, int(lengths.max()), used


def pad_input(hidden_states: Any, indices: Any, batch: int, seqlen: int) -> Any:
    padded = hidden_states.new_zeros(batch * seqlen, *hidden_states.shape[1:])
    padded[indices] = hidden_states
    return padded.unflatten(0, (batch, seqlen))


SUBMODULES = ("flash_attn_interface", "bert_padding", "layers", "ops")
NAMES = {
    "flash_attn_func": flash_attn_func,
    "flash_attn_qkvpacked_func": lambda qkv, *args, **kwargs: flash_attn_func(*qkv.unbind(2), *args, **kwargs),
    "flash_attn_kvpacked_func": lambda q, kv, *args, **kwargs: flash_attn_func(q, *kv.unbind(2), *args, **kwargs),
    "flash_attn_varlen_func": flash_attn_varlen_func,
    "flash_attn_varlen_qkvpacked_func": _varlen_qkvpacked,
    "flash_attn_varlen_kvpacked_func": lambda q, kv, *args, **kwargs: flash_attn_varlen_func(
        q, *kv.unbind(1), *args, **kwargs
    ),
    "index_first_axis": lambda source, indices: source[indices],
    "unpad_input": unpad_input,
    "pad_input": pad_input,
}
