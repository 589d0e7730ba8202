"""The calls into PyTorch that a fix may have to edit."""

import inspect
from typing import Any

from ...core.versions import settings_of
from ...dry.usage import WHAT, Usage
from . import compat
from .compat import torch


def attach(usage: Usage) -> None:
    hooks = usage.hooks

    def note_optimizer(result: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        accepted = inspect.signature(type(optimizer).__init__).parameters
        values = {name: optimizer.defaults.get(name) for name in ("foreach", "fused") if name in accepted}
        usage.note("optimizer", type(optimizer).__name__, values, made=optimizer)

    def note_loader(result: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(loader, ("batch_size", "num_workers"))
        values["shuffle"] = not isinstance(loader.sampler, torch.utils.data.SequentialSampler)
        usage.note("loader", type(loader).__name__, values, made=loader)

    def note_step(optimizer: Any, *args: Any) -> None:
        usage.note("step", "step")

    hooks.wrap(torch.optim.Optimizer, "__init__", WHAT, after=note_optimizer)
    hooks.wrap(torch.utils.data.DataLoader, "__init__", WHAT, after=note_loader)
    compat.step_hooks()[0](hooks.guarded(WHAT, note_step))
