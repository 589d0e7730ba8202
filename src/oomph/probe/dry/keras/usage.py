"""The calls into Keras that a fix may have to edit, for any version and back end."""

import functools
import inspect
from typing import Any, Dict

from ...core import sites
from ...core.hooks import Hooks
from ..batches import leaves
from ..usage import WHAT, Usage

_TRAINERS = (
    "keras.src.backend.tensorflow.trainer", "keras.src.backend.torch.trainer", "keras.src.backend.jax.trainer",
    "keras.src.trainers.trainer", "keras.src.engine.training", "tf_keras.src.engine.training", "keras.engine.training",
    "tensorflow.python.keras.engine.training", "tensorflow_core.python.keras.engine.training",
)  # fmt: skip
_ARGUMENTS = ("batch_size", "validation_batch_size", "steps_per_epoch")
# Keras's own layers and losses that are not a plain mean of what each row gives by itself, or may not be.
_MAY_JOIN_ROWS = (
    "BatchNormalization", "Lambda", "TFOpLambda", "TensorFlowOpLayer", "TFSMLayer", "TorchModuleWrapper", "JaxLayer",
    "FlaxLayer", "MixUp", "CutMix", "Masking", "EinsumDense", "ActivityRegularization", "Dice", "Tversky", "Circle",
)  # fmt: skip


def attach(usage: Usage) -> None:
    hooks = usage.hooks
    for name in _TRAINERS:
        hooks.after_import(name, WHAT, functools.partial(_follow_models, usage, hooks))
    hooks.after_import("keras.src.optimizers.base_optimizer", WHAT, functools.partial(_follow_optimizers, usage, hooks))


def _follow_models(usage: Usage, hooks: Hooks, module: Any) -> None:
    def note(role: str, signature: Any, model: Any, *args: Any, **kwargs: Any) -> None:
        try:
            given = signature.bind(model, *args, **kwargs).arguments
        except TypeError:  # the job's own error, which the call is about to raise
            return
        values: Dict[str, Any] = {name: given.get(name) for name in _ARGUMENTS if name in signature.parameters}
        values["examples"] = _rows_in(given.get("x"))
        if role == "fit":
            values.update(_of_training(model, given))
        usage.note(role, role, values)

    for owner in {value for value in vars(module).values() if isinstance(value, type)}:
        for role in ("compile", "fit", "evaluate", "predict"):
            if role in vars(owner) and owner.__module__ == module.__name__:
                signature = inspect.signature(vars(owner)[role])
                hooks.wrap(owner, role, WHAT, before=functools.partial(note, role, signature))


def _follow_optimizers(usage: Usage, hooks: Hooks, module: Any) -> None:
    def note(result: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        if "LossScale" not in type(optimizer).__name__:
            values = {"gradient_accumulation_steps": optimizer.gradient_accumulation_steps}
            usage.note("keras-optimizer", type(optimizer).__name__, values, made=optimizer)

    hooks.wrap(module.BaseOptimizer, "__init__", WHAT, after=note)


def _rows_in(data: Any) -> Any:
    """None unless it is arrays, which Keras cuts into batches itself."""
    parts = list(leaves(data)) if isinstance(data, (list, tuple, dict)) else [data]
    shape = getattr(parts[0], "shape", None) if parts else None
    return shape[0] if isinstance(shape, tuple) and shape else None


def _of_training(model: Any, given: Dict[str, Any]) -> Dict[str, Any]:
    optimizer = getattr(model, "optimizer", None)
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    validation = given.get("validation_data")
    return {
        "passes": getattr(optimizer, "gradient_accumulation_steps", None) or 1,
        "validates_arrays": bool(given.get("validation_split")) or _rows_in(validation) is not None,
        "validation_split": given.get("validation_split") or 0,
        "has_own_step": any(sites.is_users_class(kind) and "train_step" in vars(kind) for kind in type(model).__mro__),
        "has_independent_rows": _has_independent_rows(model),
    }


def _has_independent_rows(model: Any) -> bool:
    """True only of a model that is made of Keras's own layers alone, with one of its own losses, as a mean."""
    losses = getattr(model, "loss", None)
    losses = (
        list(losses.values()) if isinstance(losses, dict) else losses if isinstance(losses, (list, tuple)) else [losses]
    )
    if not hasattr(model, "_flatten_layers") or not all(map(_is_a_mean, losses)):
        return False
    layers = list(model._flatten_layers())
    functions = [step for layer in layers for step in getattr(layer, "operations", ()) if step not in layers]
    return not functions and all(map(_keeps_rows_apart, layers))


def _is_a_mean(loss: Any) -> bool:
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    is_keras = isinstance(loss, str) or getattr(loss, "__module__", "").startswith(("keras.", "tf_keras."))
    is_mean = getattr(loss, "reduction", "auto") in ("auto", "sum_over_batch_size", "mean")
    ignores_some = getattr(loss, "_fn_kwargs", {}).get("ignore_class") is not None
    return is_keras and is_mean and not ignores_some and name.capitalize() not in _MAY_JOIN_ROWS


def _keeps_rows_apart(layer: Any) -> bool:
    is_keras = type(layer).__module__.startswith(("keras.", "tf_keras."))
    is_attentions_own = type(layer).__name__ == "EinsumDense" and layer.name in (
        "query",
        "key",
        "value",
        "attention_output",
    )
    has_state = any(getattr(layer, name, None) for name in ("stateful", "mask_zero", "activity_regularizer"))
    has_own_function = not getattr(getattr(layer, "activation", None), "__module__", "keras").startswith(
        ("keras", "tf_keras")
    )
    return (
        is_keras
        and (is_attentions_own or type(layer).__name__ not in _MAY_JOIN_ROWS)
        and not has_state
        and not has_own_function
    )
