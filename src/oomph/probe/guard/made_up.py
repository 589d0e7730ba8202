"""Marks the moment from which the job's files may hold made-up values. --allow-write keeps only those from before."""

import functools
import os
import time
from contextlib import suppress
from typing import Any, Callable, List

from ..core.hooks import Hooks
from ..core.linux import files_being_written
from .journal import Journal
from .patching import Function, after_import, around

_MARKER = "made-up"
_CLOCK_TICK = 0.02  # a file's times are no finer than this
_KERAS_DOWNLOADERS = (
    "keras.src.utils.file_utils",
    "keras.utils.data_utils",
    "tensorflow.python.keras.utils.data_utils",
)

_pending: List[Callable[[], None]] = []


def begin() -> None:
    """Call this before a made-up value, or the result of work that was left out, can reach the job."""
    while _pending:
        _pending.pop()()


def attach(hooks: Hooks, scratch: str, journal: Journal, keeps_files: bool) -> None:
    def mark() -> None:
        if keeps_files:
            for path in files_being_written():
                journal.note("unfinished", path)
            time.sleep(_CLOCK_TICK)
        with suppress(FileExistsError):
            os.close(os.open(os.path.join(scratch, _MARKER), os.O_CREAT | os.O_EXCL | os.O_WRONLY))

    def download(original: Function, *args: Any, **kwargs: Any) -> Any:
        """Keras builds a model before it fetches the weights."""
        path = original(*args, **kwargs)
        with suppress(OSError):
            journal.note("downloaded", f"{os.stat(path).st_ctime_ns} {os.path.realpath(path)}")
        return path

    _pending.append(mark)
    for module in _KERAS_DOWNLOADERS if keeps_files else ():
        after_import(hooks, module, functools.partial(around, path="get_file", handler=download))
