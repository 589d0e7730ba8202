"""The calls into PyTorch, and the libraries on top of it, that a fix may have to edit."""

import functools
import inspect
from typing import Any

from ...core.versions import TRAINING_ARGUMENTS, settings_of
from ...dry.session import DryRun
from ...dry.usage import WHAT
from . import compat
from .compat import torch
from .passes import Passes


def attach(run: DryRun, passes: Passes) -> None:
    usage, hooks = run.usage, run.hooks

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
    hooks.after_import("transformers.training_args", WHAT, functools.partial(_follow_arguments, run))
    hooks.after_import("transformers.trainer", WHAT, functools.partial(_follow_trainer, run, passes))
    hooks.after_import("accelerate.accelerator", WHAT, functools.partial(_follow_accelerator, run))
    for package in ("lightning.pytorch", "pytorch_lightning"):
        hooks.after_import(package, WHAT, functools.partial(_follow_lightning, run))


def _follow_arguments(run: DryRun, module: Any) -> None:
    def note(result: Any, arguments: Any) -> None:
        values = settings_of(arguments, TRAINING_ARGUMENTS)
        run.usage.note("training-arguments", type(arguments).__name__, values, made=arguments)

    run.hooks.wrap(module.TrainingArguments, "__post_init__", WHAT, after=note)


def _follow_trainer(run: DryRun, passes: Passes, module: Any) -> None:
    def note(result: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(trainer.args, TRAINING_ARGUMENTS)
        model = trainer.model
        supports = ("supports_activation_checkpointing", "supports_gradient_checkpointing")
        values["can_checkpoint"] = next(
            (bool(getattr(model, name)) for name in supports if hasattr(model, name)), False
        )
        values["has_own_optimizer"] = trainer.optimizer is not None
        values["trusts_the_loss"] = bool(
            getattr(trainer, "model_accepts_loss_kwargs", False) or getattr(trainer, "compute_loss_func", None)
        )
        run.usage.note("trainer", type(trainer).__name__, values, made=trainer)

    run.hooks.wrap(module.Trainer, "__init__", WHAT, after=note)
    if hasattr(module.Trainer, "get_batch_samples"):  # from 4.46 on
        run.hooks.wrap(
            module.Trainer,
            "get_batch_samples",
            WHAT,
            after=lambda result, *args, **kwargs: passes.note_count(result[1]),
        )


def _follow_accelerator(run: DryRun, module: Any) -> None:
    def note(result: Any, accelerator: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(accelerator, ("mixed_precision", "gradient_accumulation_steps"))
        run.usage.note("accelerator", type(accelerator).__name__, values, made=accelerator)

    run.hooks.wrap(module.Accelerator, "__init__", WHAT, after=note)


def _follow_lightning(run: DryRun, package: Any) -> None:
    def note(result: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        names = ("accumulate_grad_batches", "precision", "limit_train_batches", "val_check_interval")
        values = settings_of(trainer, names)
        run.usage.note("lightning-trainer", type(trainer).__name__, values, made=trainer)

    def note_fit(trainer: Any, model: Any = None, *args: Any, **kwargs: Any) -> None:
        run.usage.note("lightning-fit", "fit", settings_of(model, ("automatic_optimization",)))

    run.hooks.wrap(package.Trainer, "__init__", WHAT, after=note)
    run.hooks.wrap(package.Trainer, "fit", WHAT, before=note_fit)
