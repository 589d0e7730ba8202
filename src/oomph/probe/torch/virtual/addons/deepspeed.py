"""DeepSpeed. ZeRO itself is Python, and runs. Its compiled optimizers allocate nothing, so they are never built."""

import re
from typing import Any, Iterator

from ....dry.ledger import GRADIENTS, OPTIMIZER, PARAMETERS
from ..compat import Tensor
from .device import Device

_OPTIMIZERS = re.compile(r"(?:cpu|fused)_(?:adam|adagrad|lion|lamb)")
# By the names under which its optimizers keep their flat buffers.
_ROLES = (
    (re.compile(r"grad|ipg"), GRADIENTS),
    (re.compile(r"fp32"), OPTIMIZER),
    (re.compile(r"fp16|bf16|bit16|lp_param"), PARAMETERS),
)
_DEEPEST = 3


class _Extension:
    """Each function does nothing, and each question is answered with 1: it is supported, in blocks of any size."""

    def __getattr__(self, name: str) -> Any:
        return lambda *args, **kwargs: 1


def skip_builds(device: Device, module: Any) -> None:
    def load(builder: Any, *args: Any, **kwargs: Any) -> _Extension:
        if not _OPTIMIZERS.fullmatch(builder.name):
            device.run.abandon(f"DeepSpeed's compiled extension {builder.name}")
        return _Extension()

    module.OpBuilder.load = load
    # Some versions ask each extension as they are imported, and that fails on a machine with a GPU but no nvcc.
    module.installed_cuda_version = lambda name="": (12, 0)


def agree_with_other_ranks(device: Device, utils: Any) -> None:
    """Ranks compare lists through a broadcast, which moves nothing here."""
    for name in ("assert_ints_same_as_other_ranks", "assert_lst_len_same_as_other_ranks"):
        setattr(utils, name, lambda own: None)
    utils.get_lst_from_rank0 = list


def label_partitions(device: Device, module: Any) -> None:
    ledger, block_of = device.run.ledger, device.memory.block_of

    def label(result: Any, engine: Any, *args: Any, **kwargs: Any) -> None:
        for weight in engine.module.parameters():
            ledger.label(block_of(getattr(weight, "ds_tensor", None)), PARAMETERS)
        for name, value in getattr(engine.optimizer, "__dict__", {}).items():
            role = next((role for pattern, role in _ROLES if pattern.search(name)), None)
            if role is not None:
                for tensor in _buffers_in(value, _DEEPEST):
                    ledger.label(block_of(tensor), role)

    for method in ("__init__", "backward", "step"):
        device.run.hooks.wrap(module.DeepSpeedEngine, method, "DeepSpeed", after=label)


def _buffers_in(value: Any, depth: int) -> Iterator[Any]:
    if type(value) is Tensor:
        yield value
    elif depth and not isinstance(value, Tensor):
        is_bucket = type(value).__module__.startswith("deepspeed.")
        parts = vars(value) if is_bucket and hasattr(value, "buffer") else value
        for part in parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list) else ():
            yield from _buffers_in(part, depth - 1)
