"""The Trainer's micro-batches. Of those in the middle of an update, one that is no larger than another is skipped."""

import functools
import inspect
import operator
from typing import Any, Dict, List, Tuple

from ....core import sites
from ....dry.session import DryRun
from ..compat import Tensor
from .device import Device

_ALWAYS_RUN = 2  # the first makes the gradients, and the second adds to them

Shapes = Dict[str, Tuple[int, ...]]


def skip_micro_batches(device: Device, module: Any) -> None:
    run, train = device.run, module.Trainer.train

    @functools.wraps(train)
    def train_skipping(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        if run.loops.skips == "none" or not _has_plain_steps(trainer, module.Trainer):
            return train(trainer, *args, **kwargs)
        trainer.training_step = _Steps(run, trainer)
        try:
            return train(trainer, *args, **kwargs)
        finally:
            del trainer.training_step

    module.Trainer.train = train_skipping


def _has_plain_steps(trainer: Any, base: Any) -> bool:
    """DeepSpeed counts the passes itself, GRPO deals batches out to them, and the job's own code may do anything."""
    kind = type(trainer)
    if trainer.is_deepspeed_enabled or kind._prepare_inputs is not base._prepare_inputs:
        return False
    methods = (inspect.unwrap(getattr(kind, name)) for name in ("training_step", "compute_loss"))
    return "training_step" not in vars(trainer) and not any(sites.is_users(m.__code__.co_filename) for m in methods)


class _Steps:
    def __init__(self, run: DryRun, trainer: Any) -> None:
        self._ledger, self._trainer, self._step = run.ledger, trainer, trainer.training_step
        self._facts = run.usage.facts
        self._seen: List[Shapes] = []  # of the batches that ran beside gradients
        self._position = self._live = 0
        self._has_stepped = False
        self._loss: Any = None

    def __call__(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        position, is_last, live = self._position, self._trainer.accelerator.sync_gradients, self._ledger.live
        self._position = 0 if is_last else position + 1
        self._facts["passes_per_update"] = max(self._facts.get("passes_per_update", 0), position + 1)
        shapes = _shapes_of(inputs)
        is_steady, self._live = live <= self._live, live  # else each pass leaves something behind
        is_covered = any(_is_within(shapes, other) for other in self._seen)
        if position >= _ALWAYS_RUN and not is_last and is_steady and is_covered:
            return self._loss
        if position and not is_covered:
            self._seen.append(shapes)
        if is_last and not self._has_stepped:  # the optimizer's state is about to be made
            self._seen, self._has_stepped = [], True
        self._loss = self._step(model, inputs, *args, **kwargs)
        return self._loss


def _shapes_of(inputs: Any) -> Shapes:
    """Empty unless the batch is all tensors and numbers."""
    if not hasattr(inputs, "items") or not all(isinstance(value, (Tensor, int)) for value in inputs.values()):
        return {}
    return {name: tuple(getattr(value, "shape", (value,))) for name, value in inputs.items()}


def _is_within(shapes: Shapes, other: Shapes) -> bool:
    if not shapes or shapes.keys() != other.keys():
        return False
    pairs = [(shape, other[name]) for name, shape in shapes.items()]
    return all(len(own) == len(most) and all(map(operator.le, own, most)) for own, most in pairs)
