"""cuDNN's recurrent layers: one operation for all layers and steps, with a reserve space kept for backward.

Only cuDNN knows the reserve's size. It is taken to hold the gates and states of every step, and the range is widened.
"""

import functools
from typing import Any, List

from ...dry.ledger import HOST
from ...dry.session import DryRun
from . import compat
from .compat import torch
from .memory import Memory
from .placement import Placement
from .shapes import mapped

# Values kept for each hidden unit and step: the gates, then the states.
_KEPT = {"lstm": 4 + 2, "gru": 4 + 1, "rnn_tanh": 1 + 1, "rnn_relu": 1 + 1}


def attach(run: DryRun, memory: Memory) -> None:
    def layer(kind: str, operation: Any, *args: Any) -> Any:
        with compat.without_overrides():
            _check_devices(memory, args)
            if memory.device_of(args[0]) == HOST or not torch.backends.cudnn.enabled:
                return compat.decompose(operation, *args)
            run.note("estimate", "cuDNN's reserve space for a recurrent layer")
            sequence, rest = args[0], args[2:] if len(args) == 9 and operation._overloadname == "data" else args[1:]
            states, weights, _, layers, dropout, is_training, is_bidirectional = rest[:7]
            states = states if isinstance(states, list) else [states]
            tensors = [sequence, *states, *weights]
            if torch.is_autocast_enabled("cuda"):  # cuDNN's layers always drop to float16
                tensors = [tensor.to(torch.float16) for tensor in tensors]
            directions = 1 + is_bidirectional
            kept = layers * directions * states[-1].shape[-1] * (_KEPT[kind] + bool(dropout)) * is_training
            return _Recurrent.apply(len(states), directions, kept, *tensors)

    for kind in _KEPT:
        for overload in ("input", "data"):
            name = f"{kind}.{overload}"
            compat.replace_composite(name, functools.partial(layer, kind, compat.operator(name)))
    torch.nn.RNNBase.flatten_parameters = lambda module: None


def _check_devices(memory: Memory, args: Any) -> None:
    """A packed sequence's sizes, which are whole numbers, stay on the host."""
    tensors: List[Any] = []
    mapped(args, tensors.append)
    Placement(memory).check_together([tensor for tensor in tensors if tensor.is_floating_point()])


class _Recurrent(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, states: int, directions: int, kept: int, sequence: Any, *others: Any) -> Any:
        steps = sequence.shape[:-1]
        output = _unknown(sequence, (*steps, directions * others[0].shape[-1]))
        reserve = _unknown(sequence, (steps.numel() * kept,))
        context.save_for_backward(reserve, output, sequence, *others)
        return (output, *(_unknown(sequence, state.shape) for state in others[:states]))

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        reserve, _, *inputs = context.saved_tensors
        workspace = _unknown(reserve, reserve.shape)
        found = [
            _unknown(like, like.shape) if wanted else None for like, wanted in zip(inputs, context.needs_input_grad[3:])
        ]
        del workspace
        return (None, None, None, *found)


def _unknown(like: Any, shape: Any) -> Any:
    return like.new_empty(shape).copy_(like.new_zeros((), requires_grad=True))
