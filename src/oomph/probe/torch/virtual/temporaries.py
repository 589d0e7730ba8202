"""What a GPU's kernels allocate while they run, beside their results. No shape function shows it.

Each function takes an operation's arguments by name, and gives the sizes that are held at once. The files that they
follow are under aten/src/ATen/native in PyTorch's source.
"""

from typing import Any, Callable, Dict, List

from . import compat
from .compat import Tensor, torch

Arguments = Dict[str, Any]

_INDEX, _FLOAT = 8, 4  # bytes
_HALVES = (torch.float16, torch.bfloat16)
_MOST_UNSORTED_INDICES, _ROWS_IN_A_PART = 3072, 10
_WARP, _MOST_THREADS, _LEAST_FOR_A_THREAD, _MOST_FOR_A_THREAD = 32, 512, 16, 256
_LONGEST_SORTED_IN_PLACE, _SORTED_ONE_BY_ONE, _FEW_ROWS = 4096, 1_000_000, 128


class Copy(int):
    """The size of an input's copy, which is made before the results are. The order decides how memory is split."""


def _size(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def _share(count: int, parts: int) -> int:
    return -(-count // parts)


def _round_up(count: int, grain: int) -> int:
    return _share(count, grain) * grain


def _copies(*tensors: Any, form: Any = torch.contiguous_format) -> List[int]:
    """The kernel calls `contiguous()` on each of these."""
    return [Copy(_size(tensor)) for tensor in tensors if not tensor.is_contiguous(memory_format=form)]


def _contiguous(*names: str) -> Callable[[Arguments], List[int]]:
    return lambda given: _copies(*(given[name] for name in names))


def _softmax_backward(given: Arguments) -> List[int]:
    """cuda/SoftMax.cu first makes gradient times output, in the gradient's own layout."""
    gradient = given["grad_output"]
    is_permuted = not gradient.is_contiguous() and 0 not in gradient.stride() and _is_reordered(gradient)
    return [_size(gradient)] * (2 if is_permuted else 1)


def _is_reordered(tensor: Any) -> bool:
    strides = [stride for stride, length in zip(tensor.stride(), tensor.shape) if length > 1]
    return strides != sorted(strides, reverse=True)


def _safe_softmax(given: Arguments) -> List[int]:
    """transformers/attention.cpp marks the scores that are minus infinity."""
    return [given["self"].numel()]


def _flash_attention_backward(given: Arguments) -> List[int]:
    """flash_api.cpp sums the queries' gradient in float32."""
    batch, heads, length, width = given["query"].shape
    rows = batch * heads * _round_up(length, 128)
    copies = _copies(given["grad_out"].transpose(1, 2), given["out"].transpose(1, 2))
    return [*copies, rows * _FLOAT, rows * _round_up(width, 32) * _FLOAT, *_ungrouped(given)]


def _ungrouped(given: Arguments) -> List[int]:
    """With grouped queries, each query head gets its own gradient of keys and values, and these are then summed."""
    share = given["query"].shape[1] // given["key"].shape[1]
    return [share * _size(given[name]) for name in ("key", "value")] if share > 1 else []


def _efficient_attention_backward(given: Arguments) -> List[int]:
    """transformers/cuda/attention_backward.cu sums the queries' gradient in float32, in tiles."""
    batch, heads, length, width = given["query"].shape
    workspace = batch * heads * _round_up(length, 64) * _round_up(width, 64) * _FLOAT
    return [
        *_copies(given["grad_out_"].transpose(1, 2)),
        batch * heads * length * _FLOAT,
        workspace,
        *_ungrouped(given),
    ]


def _form_for_cudnn(given: Arguments) -> Any:
    image, weight = given["input"], given["weight"]
    form = {4: torch.channels_last, 5: torch.channels_last_3d}.get(image.dim())
    if form is None or not any(not t.is_contiguous() and t.is_contiguous(memory_format=form) for t in (image, weight)):
        return torch.contiguous_format
    return form


def _convolution(given: Arguments) -> List[int]:
    """Convolution.cpp gives cuDNN all its operands in one layout, and sums the bias's gradient itself."""
    form = _form_for_cudnn(given)
    sizes = _copies(*(given[name] for name in ("grad_output", "input", "weight") if name in given), form=form)
    if "output_mask" in given and given["output_mask"][2]:
        gradient = given["grad_output"]
        sizes += _partial_sums({"self": gradient, "dim": [0, *range(2, gradient.dim())]})
    return sizes


def cudnn_transposes(names: List[str], args: Any) -> bool:
    """Whether a convolution runs on tensor cores from another layout than theirs, which has the channels last."""
    given = dict(zip(names, args))
    image, capability = given["input"], torch.cuda.get_device_capability()
    if image.dtype == torch.float16:
        has_tensor_cores = capability >= (7, 0)
    else:
        is_narrowed = image.dtype == torch.float32 and compat.cudnn_allows_tf32()
        has_tensor_cores = capability >= (8, 0) and (image.dtype == torch.bfloat16 or is_narrowed)
    is_depthwise = given["groups"] == image.shape[1] > 1  # PyTorch has its own kernel for that
    is_channels_first = _form_for_cudnn(given) is torch.contiguous_format
    return bool(torch.backends.cudnn.enabled and has_tensor_cores and is_channels_first and not is_depthwise)


def _matrix_product(given: Arguments) -> List[int]:
    """cuda/Blas.cpp copies a matrix that cuBLAS cannot read by rows or by columns, as when it is an expanded one."""

    def is_readable(matrix: Any) -> bool:
        (rows, columns), (down, across) = matrix.shape[-2:], matrix.stride()[-2:]
        return bool(1 in (rows, columns) or (across == 1 and down >= columns) or (down == 1 and across >= rows))

    matrices = [value for value in given.values() if isinstance(value, Tensor)][-2:]
    return [_size(matrix) for matrix in matrices if not is_readable(matrix)]


def _embedding_backward(given: Arguments) -> List[int]:
    """cuda/EmbeddingBackwardKernel.cu sorts many indices, and sums the rows of each in parts, in float32."""
    gradient, count = given["grad_output"], given["indices"].numel()
    if count <= _MOST_UNSORTED_INDICES and not given["scale_grad_by_freq"]:
        return _copies(gradient)
    parts = count // _ROWS_IN_A_PART + min(count, given["num_weights"])
    sums = parts * gradient.shape[-1] * max(gradient.element_size(), _FLOAT)
    return [*_copies(gradient), count * _INDEX, count * _INDEX, sums]


def _sort(given: Arguments) -> List[int]:
    """cuda/Sort.cu: a long row is numbered, and CUB's radix sort keeps a second copy of its keys and numbers."""
    source = given["self"]
    length = source.shape[given.get("dim", -1)] if source.dim() else 1
    if length <= _LONGEST_SORTED_IN_PLACE:
        return []
    rows, key = source.numel() // length, source.element_size()
    if rows == 1 or length >= _SORTED_ONE_BY_ONE:
        return [length * _INDEX, length * (key + _INDEX)]
    each = [_INDEX, _INDEX, key, key + _INDEX] if rows < _FEW_ROWS else [_INDEX, key + _INDEX]
    return [source.numel() * size for size in each]


def _widened(given: Arguments) -> List[int]:
    """ReduceOps.cpp first converts the input to the result's type: a mask that is summed takes eight times its size."""
    source = given["self"]
    is_whole = not (source.is_floating_point() or source.is_complex())
    dtype = given.get("dtype") or (torch.int64 if is_whole else source.dtype)
    return [] if dtype == source.dtype else [source.numel() * dtype.itemsize]


def _reduction(given: Arguments) -> List[int]:
    is_converted_on_the_fly = given["self"].dtype in _HALVES and given.get("dtype") == torch.float32
    return ([] if is_converted_on_the_fly else _widened(given)) + _partial_sums(given)


def _partial_sums(given: Arguments) -> List[int]:
    """cuda/Reduce.cuh shares a sum over many rows, such as a bias's gradient, among enough blocks to fill the card.

    Each block has room for all its threads' sums of every column, which comes to 100 MiB or more on a large card.
    """
    source, axes = given["self"], given.get("dim")
    if not axes or not source.numel() or not source.is_floating_point():
        return []
    summed = {axis % max(source.dim(), 1) for axis in ([axes] if isinstance(axes, int) else axes)}
    long_axes = sorted((axis for axis in range(source.dim()) if source.shape[axis] > 1), key=source.stride)
    if not long_axes or long_axes[0] in summed or source.stride(long_axes[0]) != 1:
        return []  # along the rows, the buffer is tiny
    rows = torch.Size(source.shape[axis] for axis in summed).numel()
    columns = source.numel() // rows
    while rows > 1 and rows * columns * source.element_size() >= 1 << 31:  # it is cut up for 32-bit indices
        rows //= 2
    vector = next(size for size in (4, 2, 1) if source.shape[long_axes[0]] % size == 0)
    threads, width = _MOST_THREADS // vector, min(1 << (columns // vector).bit_length() - 1, _WARP)
    each, grid = _share(rows, threads // width), _share(columns // vector, width)
    card = torch.cuda.get_device_properties(0)
    room = card.multi_processor_count * (card.max_threads_per_multi_processor // threads)
    if each < _MOST_FOR_A_THREAD or grid > room:
        return []
    blocks = max(min(_share(room, grid), _share(each, _LEAST_FOR_A_THREAD)), _share(each, _MOST_FOR_A_THREAD))
    return [max(source.element_size(), _FLOAT) * columns * blocks * width * vector] if blocks > 1 else []


def _one_like_the_input(given: Arguments) -> List[int]:
    return [_size(given["self"])]


def _loss_with_logits(given: Arguments) -> List[int]:
    """Loss.cpp holds the log of the sigmoid, and the loss of each element, which is the result if it is not reduced."""
    return [_size(given["self"])] * (2 if given.get("reduction", 1) else 1)


def _distances_backward(given: Arguments) -> List[int]:
    """cuda/DistanceKernel.cu writes every pair's gradient out in full, and then sums them."""
    return [_size(given["cdist"]) * given["x1"].shape[-1]]


_TEMPORARIES: Dict[str, Callable[[Arguments], List[int]]] = {
    "_softmax": _contiguous("self"),
    "_log_softmax": _contiguous("self"),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _contiguous("grad_output"),
    "_safe_softmax": _safe_softmax,
    "_scaled_dot_product_flash_attention_backward": _flash_attention_backward,
    "_scaled_dot_product_cudnn_attention_backward": _flash_attention_backward,  # its workspace is taken to be alike
    "_scaled_dot_product_efficient_attention_backward": _efficient_attention_backward,
    "native_layer_norm": _contiguous("input"),
    "native_layer_norm_backward": _contiguous("grad_out", "input"),
    "embedding_dense_backward": _embedding_backward,
    "binary_cross_entropy_with_logits": _loss_with_logits,
    "_cdist_backward": _distances_backward,
    "sort": _sort,
    **dict.fromkeys(("convolution", "convolution_backward"), _convolution),
    **dict.fromkeys(("mm", "addmm", "bmm", "baddbmm"), _matrix_product),
    **dict.fromkeys(("sum", "mean", "prod"), _reduction),
    **dict.fromkeys(("cumsum", "cumprod"), _widened),
    **dict.fromkeys(("logsumexp", "multinomial", "huber_loss"), _one_like_the_input),
}


def of(name: str, names: List[str], args: Any, kwargs: Arguments) -> List[int]:
    """`names` are those of the operation's arguments, in order."""
    find = _TEMPORARIES.get(name)
    if find is None:
        return []
    kwargs = {name: value for name, value in kwargs.items() if name != "out"}  # where the result is to go
    return find(dict(zip(names, args), **kwargs))
