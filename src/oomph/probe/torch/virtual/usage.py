"""The calls into PyTorch that a fix may have to edit."""

import inspect
from contextlib import suppress
from typing import Any, List, Tuple

from ...core.versions import settings_of
from ...dry.usage import WHAT, Usage
from . import compat
from .compat import torch

_UPDATES_NOTED = 3  # these always really run


def attach(usage: Usage) -> None:
    hooks, scheduler_steps = usage.hooks, 0
    schedule: List[Tuple[int, float]] = []
    usage.facts["schedule"] = schedule

    def note_optimizer(result: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        accepted = inspect.signature(type(optimizer).__init__).parameters
        values = {name: optimizer.defaults.get(name) for name in ("foreach", "fused") if name in accepted}
        values["has_decay"] = any(group.get("weight_decay") for group in optimizer.param_groups)
        values["module"] = type(optimizer).__module__
        usage.note("optimizer", type(optimizer).__name__, values, made=optimizer)

    def note_loader(result: Any, loader: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(loader, ("batch_size", "num_workers"))
        values["shuffle"] = not isinstance(loader.sampler, torch.utils.data.SequentialSampler)
        values["drop_last"] = bool(loader.drop_last)
        with suppress(TypeError, NotImplementedError):  # a stream has no length
            values["examples"] = len(loader.sampler)
        usage.note("loader", type(loader).__name__, values, made=loader)

    def note_step(optimizer: Any, *args: Any) -> None:
        usage.note("step", "step")
        usage.facts["tf32"] = compat.tf32_modes()
        rate = optimizer.param_groups[0].get("lr")
        if len(schedule) < _UPDATES_NOTED:
            schedule.append((scheduler_steps, rate if isinstance(rate, float) else 0.0))

    def note_scheduler(*args: Any, **kwargs: Any) -> None:
        nonlocal scheduler_steps
        scheduler_steps += 1

    hooks.wrap(torch.optim.Optimizer, "__init__", WHAT, after=note_optimizer)
    hooks.wrap(torch.utils.data.DataLoader, "__init__", WHAT, after=note_loader)
    hooks.wrap(torch.optim.lr_scheduler.LRScheduler, "step", WHAT, before=note_scheduler)
    compat.step_hooks()[0](hooks.guarded(WHAT, note_step))
