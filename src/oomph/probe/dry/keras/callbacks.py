"""What Keras's callbacks need when turns are skipped. The user's own classes are rehearsed, and need nothing here."""

import builtins
import sys
from contextlib import contextmanager
from typing import Any, Callable, Dict, Iterator, List, Tuple

from ...core import sites
from ..rehearsal.values import is_scalar

_EPOCH_EVENTS = ("on_epoch_begin", "on_epoch_end", "on_test_begin", "on_test_end")
_BATCH_EVENTS = tuple(f"on_{mode}batch_{end}" for mode in ("", "train_", "test_") for end in ("begin", "end"))
_KERAS = ("keras", "tf_keras", "tensorflow", "tensorflow_core")
_ONLY_PRINTS = (print, format, round, str, float, int, len, list)


def listed(callbacks: Any) -> List[Any]:
    return list(getattr(callbacks, "callbacks", None) or ())


def _is_a(callback: Any, name: str) -> bool:
    return any(kind.__name__ == name and not sites.is_users_class(kind) for kind in type(callback).__mro__)


def note_scores(made_up: Any) -> None:
    """The logs that a callback is given are made up."""
    for event in (*_EPOCH_EVENTS, *_BATCH_EVENTS, "on_train_end"):
        if event.endswith("end"):
            made_up.note_given(event, "logs")
            made_up.note_given(event, 1 if "batch" in event or "epoch" in event else 0)


@contextmanager
def never_stopping(callbacks: List[Any]) -> Iterator[None]:
    """A made-up score never ends the job."""
    patient = [(callback, callback.patience) for callback in callbacks if _is_a(callback, "EarlyStopping")]
    for callback, _ in patient:
        callback.patience = sys.maxsize
    try:
        yield
    finally:
        for callback, patience in patient:
            callback.patience = patience


def _is_lambda(function: Any) -> bool:
    code = getattr(function, "__code__", None)
    return code is not None and code.co_name == "<lambda>" and sites.is_users(code.co_filename)


def _only_prints(function: Any) -> bool:
    names = {**vars(builtins), **function.__globals__}
    used = [names.get(name) for name in function.__code__.co_names]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    return all(is_scalar(value) or any(value is known for known in _ONLY_PRINTS) for value in used)


def _is_another_librarys(function: Any) -> bool:
    if not hasattr(function, "__code__") or sites.is_users(function.__code__.co_filename):
        return False
    return str(function.__module__).partition(".")[0] not in _KERAS


def needs_every_epoch(callbacks: List[Any]) -> bool:
    """Neither a lambda nor another library's callback can be rehearsed."""
    for callback in callbacks:
        for event in _EPOCH_EVENTS:
            function = getattr(callback, event, None)
            if _is_lambda(function):
                if not _only_prints(function):
                    return True
            elif _is_another_librarys(function):
                return True
    return False


def skip_epochs(callbacks: List[Any], epochs: int, steps: int) -> None:
    for callback in callbacks:
        if _is_a(callback, "History") and callback.epoch:  # scripts plot it against the epochs that they asked for
            callback.epoch.extend(range(callback.epoch[-1] + 1, callback.epoch[-1] + 1 + epochs))
            each = len(callback.epoch) - epochs
            for values in callback.history.values():
                values.extend(values[-1:] * (epochs * len(values) // each))
        for name, count in (("epochs_since_last_save", epochs), ("_batches_seen_since_last_saving", steps)):
            if _is_a(callback, "ModelCheckpoint") and name in vars(callback):
                vars(callback)[name] += count


class BatchLambdas:
    """Lambdas that are called for each batch are really called for the skipped ones too, with the latest logs."""

    def __init__(self, callbacks: List[Any]) -> None:
        self._latest: Dict[Callable[..., Any], Tuple[int, Any]] = {}
        self._replaced = [
            (callback, event, vars(callback)[event])
            for callback in callbacks
            for event in _BATCH_EVENTS
            if _is_lambda(vars(callback).get(event)) and not _only_prints(vars(callback)[event])
        ]
        for callback, event, function in self._replaced:
            setattr(callback, event, self._noting(function))

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(batch: int, logs: Any = None) -> Any:
            self._latest[function] = (batch, logs)
            return function(batch, logs)

        return call

    def skip(self, count: int) -> None:
        for moved in range(1, count + 1 if self._latest else 0):
            for function, (batch, logs) in self._latest.items():
                function(batch + moved, logs)

    def close(self) -> None:
        for callback, event, function in self._replaced:
            setattr(callback, event, function)
