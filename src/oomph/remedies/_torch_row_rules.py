"""Which of PyTorch's operations treat each row by itself. One that is not named here is taken not to."""

from typing import Any, Dict

import torch

from ._nests import leaves_of
from ._torch_record import RECURRENT, Step


def _words(text: str) -> Any:
    return frozenset(text.split())


IGNORES_VALUES = _words(
    "empty_like zeros_like ones_like full_like new_empty new_zeros new_ones new_full new_empty_strided"
)
FILLS = IGNORES_VALUES | _words("empty zeros ones full empty_strided repeat")
DRAWS_EACH = _words("bernoulli native_dropout normal rand rand_like randn randn_like uniform randint exponential")
MEAN_LOSSES = _words(
    "mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss"
)
CLASS_LOSSES = _words("nll_loss_forward nll_loss2d_forward")

# Had one of these combined rows, its output would not have exactly one dimension of rows.
_SHOWN_BY_SHAPE = MEAN_LOSSES | DRAWS_EACH | _words(
    """_to_copy clone copy fill zero where masked_fill floor_divide __and __or __iand __ior hardswish hardsigmoid
    hardtanh elu celu leaky_relu gelu silu mish softplus softshrink hardshrink threshold relu log_sigmoid_forward
    _prelu_kernel polar complex add sub mul div clamp pow eq ne lt le gt ge sigmoid tanh cat stack repeat mm bmm sum
    mean prod amax amin max min argmax argmin all any var std var_mean std_mean logsumexp linalg_vector_norm norm
    count_nonzero nansum median aminmax"""
)  # fmt: skip
_ALONG_DIM = _words(
    """_softmax _log_softmax _safe_softmax cumsum cumprod cummax cummin logcumsumexp sort topk kthvalue glu flip roll
    gather scatter scatter_add index_select"""
)
_BATCH_NORMS = _words(
    "native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training cudnn_batch_norm miopen_batch_norm"
)
_ROWS_FIRST = _words(
    """convolution _convolution max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d
    _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d native_group_norm pixel_shuffle
    pixel_unshuffle im2col col2im channel_shuffle"""
)


def keeps_rows(step: Step, rows: Dict[str, int], output_dim: int, allow_batch_norm: bool) -> bool:
    """`rows` has the dimension that holds them, for each argument that has any."""
    name, given = step.name, step.arguments
    first = next(iter(given))
    rank = len(step.outputs[0].shape)
    only_first = set(rows) == {first}
    if name in _SHOWN_BY_SHAPE or torch.Tag.pointwise in getattr(step.operator, "tags", ()):
        return True
    if name in ("addmm", "baddbmm"):
        return all(dim == output_dim for argument, dim in rows.items() if argument != "self")
    if name in _ALONG_DIM:
        dims = leaves_of(given.get("dim", given.get("dims")))
        if name in ("gather", "index_select") and set(rows) == {"index"}:
            return name == "index_select" or dims[0] % rank == output_dim
        sizes = {given[argument].shape[dim] for argument, dim in rows.items()}
        is_lined_up = set(rows.values()) == {output_dim} and len(sizes) == 1
        return is_lined_up and bool(dims) and all(dim % rank != output_dim for dim in dims)
    if name in _ROWS_FIRST or name.startswith(("upsample_", "_upsample_", "reflection_pad", "replication_pad")):
        return only_first and rows[first] == output_dim == 0
    if name in CLASS_LOSSES:
        return rows == {"self": 0, "target": 0}
    if name.startswith(("grid_sampler", "_scaled_dot_product")):
        return set(rows.values()) == {0} and output_dim == 0 and rank > 2
    if name == "embedding":
        return set(rows) == {"indices"} and not given["scale_grad_by_freq"]
    if name in ("native_layer_norm", "_fused_rms_norm"):
        return only_first and output_dim < rank - len(given["normalized_shape"])
    if name in _BATCH_NORMS:
        # Instance norm is batch norm with the rows among the channels.
        return output_dim == 1 or (only_first and (allow_batch_norm or not given.get("training")))
    if name in RECURRENT:
        return rows in ({"input": 1 - given["batch_first"], "hx": 1}, {"input": 1 - given["batch_first"]})
    if name == "constant_pad_nd":
        from_last = 2 * (rank - 1 - output_dim)
        return not any(given["pad"][from_last : from_last + 2])
    return name in ("tril", "triu") and output_dim < rank - 2
