"""Runs inside the user's interpreter, from Python 3.6 on: observes, and writes events.

It is loaded by path, as `_oomph_probe`, where oomph is not installed. So its imports are relative,
and it uses only the standard library and the frameworks that the user's code has imported.
"""

import json
from typing import Optional

from . import jax, keras, tensorflow, torch
from .core import endings
from .core.watcher import Watcher
from .knobs import Finder

__all__ = ["Watcher", "start", "start_dry_run"]


def start(folder: str, trace_from: Optional[int] = None) -> Watcher:
    """`trace_from` is the step from which every operation is checked for NaN, at any cost."""
    watcher = Watcher(folder, trace_from)
    for part in (endings, torch, tensorflow, keras, jax):
        part.attach(watcher)
    watcher.find_settings = Finder(watcher.hooks).discovery
    return watcher


def start_dry_run(settings: str) -> None:
    """From the value of OOMPH_PLAN."""
    from .dry import notebook
    from .dry.session import DryRun
    from .jax import virtual as virtual_jax
    from .tensorflow import virtual as virtual_tensorflow
    from .torch import virtual as virtual_torch

    run = DryRun(json.loads(settings))
    for part in (notebook, virtual_torch, virtual_tensorflow, virtual_jax):
        part.attach(run)
    finder = Finder(run.hooks)
    run.before_saving.append(lambda: run.facts.update(discovery=finder.discovery()))
    run.start()
