"""Whether a training script reaches a piece of code, as far as calls can be followed."""

import re
from enum import IntEnum
from pathlib import Path

from oomph.lint.names import callers
from oomph.lint.project import remembered
from oomph.lint.scopes import Module, Scope, scope_of

_TRAINING_NAME = re.compile(r"train|finetun|fine_tun|^main$|^run")
_TRAINING_CALLS = ("minimize", "apply_gradients", "backward", "fit", "fit_generator", "train_on_batch", "train")


class Reach(IntEnum):
    """Lower is likelier to run."""

    TRAINING = 0
    UNKNOWN = 1  # as a method is, which a library or a subclass may call
    ELSEWHERE = 2  # only a demo or a test calls it, or nothing does


@remembered(Reach.ELSEWHERE)
def reach_of(scope: Scope) -> Reach:
    if scope.outer is None:
        return Reach.TRAINING if _trains(scope.module) else Reach.ELSEWHERE
    if calls := callers(scope):
        return min(reach_of(scope_of(call)) for call in calls)
    if scope.outer.outer is not None and not scope.outer.is_class:
        return reach_of(scope.outer)
    if scope.name == "main":  # as tf.app.run and click call it
        return reach_of(scope.outer)
    return Reach.ELSEWHERE if re.match(r"test_|demo", scope.name) else Reach.UNKNOWN


def _trains(module: Module) -> bool:
    is_named_so = bool(_TRAINING_NAME.search(Path(module.source.path).stem.lower()))
    return is_named_so or any(module.calls.get(name) for name in _TRAINING_CALLS)
