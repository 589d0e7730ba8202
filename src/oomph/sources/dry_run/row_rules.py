"""Where each of PyTorch's operations puts an axis of its input. Nothing is assumed of one that is not named here."""

from collections.abc import Callable
from enum import Enum

from oomph.model.operations import Call


class Fate(Enum):
    """Of an axis that is no axis of the result."""

    SUMMED = "summed"
    AVERAGED = "averaged"
    MIXED = "mixed"  # its elements are combined in some other way
    UNKNOWN = "unknown"


Rule = Callable[[Call, int, int], int | Fate]  # from an input's position and an axis of it

_NONE, _MEAN = 0, 1  # of a loss's `reduction`
CLASS_LOSSES = ("nll_loss_forward", "nll_loss2d_forward")
RECURRENT = ("cudnn_lstm", "cudnn_gru", "cudnn_rnn_tanh", "cudnn_rnn_relu", "mkldnn_rnn_layer")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These give another view of their input's own memory.
ALIASES = _words("_unsafe_view _reshape_alias squeeze_ unsqueeze_ transpose_ t_ as_strided_ detach_")
IGNORES_VALUES = _words(
    """empty_like zeros_like ones_like full_like rand_like randn_like randint_like new_empty new_zeros new_ones new_full
    new_empty_strided"""
)
DRAWS = _words(
    """bernoulli native_dropout normal rand rand_like randn randn_like uniform randint randint_like exponential
    multinomial randperm random poisson rrelu_with_noise _standard_gamma _sample_dirichlet geometric cauchy"""
)


def kind_of(call: Call) -> str:
    """An operation in place is like its twin."""
    return call.kind if call.kind.endswith("__") else call.kind.removesuffix("_")


def is_token_kernel(call: Call) -> bool:
    """TRL's, which folds a tile of the logits into some numbers for each token. Its name alone is too common."""
    if call.kind != "triton::_forward_kernel" or len(call.inputs[0].shape) != 2:
        return False
    return all(len(operand.shape) == 1 for operand in (*call.inputs[1:], *call.results))


def is_batch_norm(call: Call) -> bool:
    return "batch_norm" in call.kind and "backward" not in call.kind


def uses_batch_statistics(call: Call) -> bool:
    return is_batch_norm(call) and bool(call.settings.get("training", "with_update" in call.kind))


def fate_of(call: Call, position: int, axis: int) -> int | Fate:
    kind = kind_of(call)
    if kind in _RULES:
        return _RULES[kind](call, position, axis)
    if call.is_pointwise:
        return _broadcast(call, position, axis)
    if is_batch_norm(call):
        return axis if position == 0 else 1
    if kind.startswith(("upsample_", "_upsample_", "reflection_pad", "replication_pad")):
        return _rows_first(call, position, axis)
    if kind.startswith(("grid_sampler", "_scaled_dot_product")) and "backward" not in kind:
        is_attention_mask = len(call.inputs[position].shape) < len(call.results[0].shape)
        return 0 if axis == 0 and not is_attention_mask else Fate.MIXED
    return Fate.UNKNOWN


def _rank(call: Call, position: int) -> int:
    return len(call.inputs[position].shape)


def _axes(call: Call, default: int | None = None) -> list[int]:
    """Those of the first input that it works along."""
    given = call.settings.get("dim", call.settings.get("dims", default))
    rank = max(_rank(call, 0), 1)
    named = given if isinstance(given, tuple) else (given,)
    return [axis % rank for axis in named if isinstance(axis, int)] or list(range(rank))


def _broadcast(call: Call, position: int, axis: int) -> int | Fate:
    return axis + len(call.results[0].shape) - _rank(call, position)


def _along(default: int | None) -> Rule:
    return lambda call, position, axis: Fate.MIXED if axis in _axes(call, default) else axis


def _reducing(fate: Fate) -> Rule:
    def rule(call: Call, position: int, axis: int) -> int | Fate:
        if len(call.inputs) > 1:  # the greater of two, or the like
            return _broadcast(call, position, axis)
        reduced = _axes(call)
        if axis in reduced:
            return fate
        keeps_axes = len(call.results[0].shape) == _rank(call, 0)
        return axis if keeps_axes else axis - sum(other < axis for other in reduced)

    return rule


def _product(formula: str) -> Rule:
    """As einsum writes it. An input marked + is added to the product."""
    given, result = formula.split("->")
    inputs = given.split(",")

    def rule(call: Call, position: int, axis: int) -> int | Fate:
        if inputs[position] == "+":
            return _broadcast(call, position, axis)
        letter = inputs[position][axis]
        return result.index(letter) if letter in result else Fate.MIXED

    return rule


def _rows_first(call: Call, position: int, axis: int) -> int | Fate:
    return 0 if position == axis == 0 else Fate.MIXED


def _loss(call: Call, position: int, axis: int) -> int | Fate:
    is_class_loss = call.kind in CLASS_LOSSES
    if is_class_loss and (position == 2 or (position, axis) == (0, 1)):
        return Fate.MIXED
    reduction = call.settings.get("reduction", _MEAN)
    if reduction != _NONE:
        return Fate.AVERAGED if reduction == _MEAN else Fate.SUMMED
    return axis - (position == 0 and axis > 1) if is_class_loss else _broadcast(call, position, axis)


def _embedding(call: Call, position: int, axis: int) -> int | Fate:
    return axis if position == 1 and not call.settings.get("scale_grad_by_freq") else Fate.MIXED


def _layer_norm(call: Call, position: int, axis: int) -> int | Fate:
    normalized = call.settings.get("normalized_shape")
    count = len(normalized) if isinstance(normalized, tuple) else 1
    return axis if position == 0 and axis < _rank(call, 0) - count else Fate.MIXED


def _recurrent(call: Call, position: int, axis: int) -> int | Fate:
    rank = _rank(call, position)
    if _rank(call, 0) != 3:  # packed
        return Fate.UNKNOWN
    rows = 0 if call.settings.get("batch_first") and call.kind.startswith("cudnn") else 1
    is_state = rank == 3 or (call.kind.startswith("mkldnn") and position > 4)
    is_rows = axis == rows if position == 0 else is_state and axis == rank - 2
    return rows if is_rows else Fate.MIXED


def _stack(call: Call, position: int, axis: int) -> int | Fate:
    new = call.settings.get("dim", 0)
    assert isinstance(new, int)
    return axis + (axis >= new % len(call.results[0].shape))


def _pad(call: Call, position: int, axis: int) -> int | Fate:
    amounts, start = call.settings.get("pad"), 2 * (_rank(call, 0) - 1 - axis)
    return Fate.MIXED if not isinstance(amounts, tuple) or any(amounts[start : start + 2]) else axis


def _triangle(call: Call, position: int, axis: int) -> int | Fate:
    return axis if axis < _rank(call, 0) - 2 else Fate.MIXED


def _gather(call: Call, position: int, axis: int) -> int | Fate:
    return Fate.MIXED if position == 0 and axis in _axes(call) else axis


def _index_select(call: Call, position: int, axis: int) -> int | Fate:
    return _axes(call)[0] if position == 1 else _gather(call, position, axis)


def _index_add(call: Call, position: int, axis: int) -> int | Fate:
    return Fate.MIXED if position == 1 or axis in _axes(call) else axis


def indexed_axes(call: Call) -> tuple[int, ...]:
    axes = call.settings.get("axes")
    return tuple(axis for axis in axes if isinstance(axis, int)) if isinstance(axes, tuple) else ()


def _index(call: Call, position: int, axis: int) -> int | Fate:
    """The indices are broadcast together. They stand where their axes did, or first if those were apart."""
    axes = indexed_axes(call)
    if not axes or any(index.dtype in ("bool", "uint8") for index in call.inputs[1:]):
        return Fate.UNKNOWN
    rank = max(len(index.shape) for index in call.inputs[1:])
    start = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    if position:
        return start + axis + rank - _rank(call, position)
    if axis in axes:
        return Fate.MIXED
    kept = axis - sum(other < axis for other in axes)
    return kept if kept < start else kept + rank


def _for_each(kinds: str, rule: Rule) -> dict[str, Rule]:
    return dict.fromkeys(kinds.split(), rule)


_RULES: dict[str, Rule] = {
    **_for_each(
        """_to_copy clone copy fill zero where masked_fill floor_divide __and__ __or__ __iand__ __ior__ hardswish
        hardsigmoid hardtanh elu celu leaky_relu gelu silu mish softplus softshrink hardshrink threshold relu
        log_sigmoid_forward _prelu_kernel polar complex repeat native_dropout bernoulli normal uniform exponential
        rsub lift_fresh lift_fresh_copy cat eq ne lt le gt ge abs""",
        _broadcast,
    ),
    **_for_each(
        "_softmax _log_softmax _safe_softmax cumsum cumprod cummax cummin logcumsumexp flip roll", _along(None)
    ),
    **_for_each("scatter scatter_add scatter_reduce", _along(None)),
    **_for_each("sort topk kthvalue glu", _along(-1)),
    **_for_each("sum nansum count_nonzero", _reducing(Fate.SUMMED)),
    **_for_each("mean", _reducing(Fate.AVERAGED)),
    **_for_each(
        """prod amax amin max min argmax argmin all any var std var_mean std_mean logsumexp linalg_vector_norm norm
        median aminmax""",
        _reducing(Fate.MIXED),
    ),
    **_for_each(
        """convolution _convolution max_pool2d_with_indices max_pool3d_with_indices avg_pool2d avg_pool3d im2col col2im
        _adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_max_pool2d adaptive_max_pool3d native_group_norm
        pixel_shuffle pixel_unshuffle channel_shuffle""",
        _rows_first,
    ),
    **_for_each(
        """mse_loss smooth_l1_loss huber_loss binary_cross_entropy binary_cross_entropy_with_logits soft_margin_loss
        nll_loss_forward nll_loss2d_forward""",
        _loss,
    ),
    **_for_each("native_layer_norm _fused_rms_norm", _layer_norm),
    **_for_each("tril triu", _triangle),
    **_for_each("index _unsafe_index", _index),
    **dict.fromkeys(RECURRENT, _recurrent),
    "mm": _product("ik,kj->ij"),
    "addmm": _product("+,ik,kj->ij"),
    "bmm": _product("bik,bkj->bij"),
    "baddbmm": _product("+,bik,bkj->bij"),
    "mv": _product("ik,k->i"),
    "addmv": _product("+,ik,k->i"),
    "_cdist_forward": lambda call, position, axis: (
        Fate.MIXED if axis == _rank(call, position) - 1 else axis + (position and axis == _rank(call, position) - 2)
    ),
    "embedding": _embedding,
    "stack": _stack,
    "constant_pad_nd": _pad,
    "gather": _gather,
    "index_select": _index_select,
    "index_add": _index_add,
}
