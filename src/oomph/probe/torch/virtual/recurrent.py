"""cuDNN's recurrent layers: one operation for all layers and steps, with a reserve space kept for backward.

Only cuDNN knows the reserve's size. It is taken to hold the gates and states of every step, and the range is widened.
"""

import functools
from typing import Any, Dict, NamedTuple

from ...dry.ledger import HOST
from ...dry.session import DryRun
from . import compat
from .compat import torch
from .memory import Memory
from .placement import Placement
from .shapes import tensors_in
from .steps import Steps

# Values kept for each hidden unit and step: the gates, then the states.
_KEPT = {"lstm": 4 + 2, "gru": 4 + 1, "rnn_tanh": 1 + 1, "rnn_relu": 1 + 1}


class _Layer(NamedTuple):
    kind: str
    states: int
    directions: int
    kept: int  # values, for each position
    steps: Steps
    settings: Dict[str, Any]


def attach(run: DryRun, memory: Memory, steps: Steps) -> None:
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
            if torch.is_autocast_enabled():  # cuDNN's layers always drop to float16
                tensors = [tensor.to(torch.float16) for tensor in tensors]
            directions = 1 + is_bidirectional
            kept = layers * directions * states[-1].shape[-1] * (_KEPT[kind] + bool(dropout)) * is_training
            settings = {"dropout_p": dropout * is_training * (layers > 1), "batch_first": any(rest[7:])}
            return _Recurrent.apply(_Layer(kind, len(states), directions, kept, steps, settings), *tensors)

    for kind in _KEPT:
        for overload in ("input", "data"):
            name = f"{kind}.{overload}"
            compat.replace_composite(name, functools.partial(layer, kind, compat.operator(name)))
    torch.nn.RNNBase.flatten_parameters = lambda module: None


def _check_devices(memory: Memory, args: Any) -> None:
    """A packed sequence's sizes, which are whole numbers, stay on the host."""
    Placement(memory).check_together([tensor for tensor in tensors_in(args) if tensor.is_floating_point()])


class _Recurrent(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, layer: _Layer, sequence: Any, *others: Any) -> Any:
        def make() -> Any:
            positions = sequence.shape[:-1]
            output = _unknown(sequence, (*positions, layer.directions * others[0].shape[-1]))
            reserve = _unknown(sequence, (positions.numel() * layer.kept,))
            return (output, *(_unknown(sequence, state.shape) for state in others[: layer.states]), reserve)

        *results, reserve = layer.steps.as_one(f"cudnn_{layer.kind}", (sequence, *others), make, **layer.settings)
        context.save_for_backward(reserve, results[0], sequence, *others)
        context.layer = layer
        return tuple(results)

    @staticmethod
    def backward(context: Any, *gradients: Any) -> Any:
        reserve, output, *inputs = context.saved_tensors

        def make() -> Any:
            workspace = _unknown(reserve, reserve.shape)
            wanted = zip(inputs, context.needs_input_grad[1:])
            found = [_unknown(like, like.shape) if is_wanted else None for like, is_wanted in wanted]
            del workspace
            return found

        layer = context.layer
        return (None, *layer.steps.as_one(f"cudnn_{layer.kind}_backward", (gradients, reserve, output, inputs), make))


def _unknown(like: Any, shape: Any) -> Any:
    return like.new_empty(shape).copy_(like.new_zeros((), requires_grad=True))
