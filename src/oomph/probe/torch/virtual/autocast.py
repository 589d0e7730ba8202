"""CUDA's autocast. Its kernels cast only what C++ takes for a CUDA tensor, so they are replaced.

The dispatcher says which operations this version casts. Those that are not listed here are widened to float32.
"""

import functools
from typing import Any, Dict, Tuple

from . import compat
from .compat import Tensor, torch
from .shapes import mapped

LOWERED = frozenset((
    "_convolution", "_scaled_dot_product_flash_attention", "_thnn_fused_gru_cell", "_thnn_fused_lstm_cell", "addbmm",
    "addmm", "addmv", "addr", "baddbmm", "bmm", "chain_matmul", "conv1d", "conv2d", "conv3d", "conv_tbc",
    "conv_transpose1d", "conv_transpose2d", "conv_transpose3d", "convolution", "cudnn_convolution",
    "cudnn_convolution_transpose", "einsum", "gru_cell", "linalg_multi_dot", "linalg_vecdot", "linear", "lstm_cell",
    "matmul", "mm", "mv", "prelu", "rnn_relu_cell", "rnn_tanh_cell", "scaled_dot_product_attention",
))  # fmt: skip
WITH_WIDER_RESULT = frozenset((
    "cumprod", "cumsum", "linalg_matrix_norm", "linalg_vector_norm", "log_softmax", "prod", "softmax", "sum",
))  # fmt: skip
PROMOTED = frozenset((
    "addcdiv", "addcmul", "atan2", "bilinear", "cross", "dot", "grid_sampler", "index_put", "scatter_add", "tensordot",
    "vdot",
))  # fmt: skip
_LEFT_ALONE = ("binary_cross_entropy", "_cudnn_rnn", "norm")  # refused, or with kernels of their own

_cache: Dict[int, Tuple[Any, Any]] = {}  # of weights that have been cast, until the outermost autocast ends


def attach() -> None:
    policies: Dict[str, Any] = dict.fromkeys(LOWERED, _lower)
    policies.update(dict.fromkeys(WITH_WIDER_RESULT, _wider_result), **dict.fromkeys(PROMOTED, _widest))
    for name in compat.autocast_operations():
        family = name.partition(".")[0]
        if family not in _LEFT_ALONE:
            kernel = functools.partial(_run, policies.get(family, _wider), compat.operator(name))
            compat.register(f"aten::{name}", kernel, "AutocastCUDA")
    clear = torch.clear_autocast_cache

    def clear_autocast_cache() -> None:
        _cache.clear()
        clear()

    torch.clear_autocast_cache = clear_autocast_cache


def _is_eligible(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.dtype != torch.float64 and value.is_cuda


def _cast(dtype: Any, tensor: Any) -> Any:
    if not _is_eligible(tensor) or tensor.dtype == dtype:
        return tensor
    is_weight = tensor.dtype == torch.float32 and tensor.requires_grad and tensor.is_leaf and not tensor._is_view()
    if not is_weight or not torch.is_autocast_cache_enabled() or torch.is_inference_mode_enabled():
        return tensor.to(dtype)
    if id(tensor) not in _cache:
        with torch.enable_grad():  # it may be used again where gradients are on
            _cache[id(tensor)] = (tensor, tensor.to(dtype))
    return _cache[id(tensor)][1]


def _all_to(dtype: Any, args: Any, kwargs: Any) -> Any:
    # Last argument first, as compiled C++ has it; the order decides that of backward.
    cast = functools.partial(_cast, dtype)
    return mapped(args[::-1], cast)[::-1], {name: mapped(value, cast) for name, value in kwargs.items()}


def _lower(operation: Any, args: Any, kwargs: Any) -> Any:
    return _all_to(compat.autocast_dtype(), args, kwargs)


def _wider(operation: Any, args: Any, kwargs: Any) -> Any:
    return _all_to(torch.float32, args, kwargs)


def _wider_result(operation: Any, args: Any, kwargs: Any) -> Any:
    position = [argument.name for argument in operation._schema.arguments].index("dtype")
    given = args[position] if position < len(args) else kwargs.get("dtype")
    if given is None and _is_eligible(args[0]):
        return args[:position], dict(kwargs, dtype=torch.float32)
    return args, kwargs


def _widest(operation: Any, args: Any, kwargs: Any) -> Any:
    dtypes = set()
    mapped(args, lambda tensor: dtypes.add(tensor.dtype) if _is_eligible(tensor) else None)
    return _wider(operation, args, kwargs) if torch.float32 in dtypes else _lower(operation, args, kwargs)


def _run(policy: Any, operation: Any, *args: Any, **kwargs: Any) -> Any:
    with compat.without_autocast(), compat.without_overrides():
        args, kwargs = policy(operation, args, kwargs)
        return operation(*args, **kwargs)
