"""The calls into Transformers, Accelerate and Lightning that a fix may have to edit."""

import functools
from typing import Any

from ...core.versions import TRAINING_ARGUMENTS, settings_of
from ...dry.usage import WHAT, Usage


def attach(usage: Usage) -> None:
    """Before PyTorch is imported, since these are only half imported when they import it."""
    followers = {
        "transformers.training_args": _follow_arguments,
        "transformers.trainer": _follow_trainer,
        "accelerate.accelerator": _follow_accelerator,
        "lightning.pytorch": _follow_lightning,
        "pytorch_lightning": _follow_lightning,
    }
    for name, follow in followers.items():
        usage.hooks.after_import(name, WHAT, functools.partial(follow, usage))


def _follow_arguments(usage: Usage, module: Any) -> None:
    def note(result: Any, arguments: Any) -> None:
        values = settings_of(arguments, TRAINING_ARGUMENTS)
        usage.note("training-arguments", type(arguments).__name__, values, made=arguments)

    usage.hooks.wrap(module.TrainingArguments, "__post_init__", WHAT, after=note)


def _follow_trainer(usage: Usage, module: Any) -> None:
    def note(result: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(trainer.args, TRAINING_ARGUMENTS)
        model = trainer.model
        supports = ("supports_activation_checkpointing", "supports_gradient_checkpointing")
        values["can_checkpoint"] = next(
            (bool(getattr(model, name)) for name in supports if hasattr(model, name)), False
        )
        values["has_own_optimizer"] = trainer.optimizer is not None
        usage.note("trainer", type(trainer).__name__, values, made=trainer)

    def note_batches(result: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        """As `training_step` decides whether to divide the loss among an update's passes."""
        count, trusts = result[1], getattr(trainer, "loss_is_scaled_for_ga", None)
        if trusts is None:
            is_counted = getattr(trainer, "model_accepts_loss_kwargs", False) and count is not None
            trusts = is_counted or getattr(trainer, "compute_loss_func", None) is not None
        usage.note_count(count)
        usage.note("trainer-batches", "train", {"trusts_the_loss": bool(trusts)})

    usage.hooks.wrap(module.Trainer, "__init__", WHAT, after=note)
    if hasattr(module.Trainer, "get_batch_samples"):  # from 4.46 on
        usage.hooks.wrap(module.Trainer, "get_batch_samples", WHAT, after=note_batches)


def _follow_accelerator(usage: Usage, module: Any) -> None:
    def note(result: Any, accelerator: Any, *args: Any, **kwargs: Any) -> None:
        values = settings_of(accelerator, ("mixed_precision", "gradient_accumulation_steps"))
        usage.note("accelerator", type(accelerator).__name__, values, made=accelerator)

    usage.hooks.wrap(module.Accelerator, "__init__", WHAT, after=note)


def _follow_lightning(usage: Usage, package: Any) -> None:
    def note(result: Any, trainer: Any, *args: Any, **kwargs: Any) -> None:
        names = ("accumulate_grad_batches", "precision", "limit_train_batches", "val_check_interval")
        values = settings_of(trainer, names)
        usage.note("lightning-trainer", type(trainer).__name__, values, made=trainer)

    def note_fit(trainer: Any, model: Any = None, *args: Any, **kwargs: Any) -> None:
        usage.note("lightning-fit", "fit", settings_of(model, ("automatic_optimization",)))

    usage.hooks.wrap(package.Trainer, "__init__", WHAT, after=note)
    usage.hooks.wrap(package.Trainer, "fit", WHAT, before=note_fit)
