"""Finds the flags that a job defines, as it parses them, and its own source files. See `oomph.model.discovery`."""

import os
import sys
from typing import Any, Callable, Dict, Iterator, Tuple

from ..core import sites
from ..core.hooks import Hooks
from ..core.signals import reraise_if_the_jobs
from . import parsers

_LAUNCHERS = ("torch.distributed", "accelerate.commands", "deepspeed.launcher")
_MOST_FLAGS, _MOST_FILES = 1000, 200


class Finder:
    def __init__(self, hooks: Hooks) -> None:
        self._hooks = hooks
        self._flags: Dict[Tuple[str, ...], Dict[str, Any]] = {}
        for parser in parsers.PARSERS:
            self._follow(*parser)

    def _follow(self, module: str, owner: str, method: str, read: Callable[..., Iterator[Dict[str, Any]]]) -> None:
        def parsed(*args: Any, **kwargs: Any) -> None:
            if any(map(_is_a_launchers, sites.frames())):
                return
            try:
                self._flags.update((tuple(flag["spellings"]), flag) for flag in read(*args, **kwargs))
            except Exception as error:  # flags that are missed are no reason to doubt the answer
                reraise_if_the_jobs(error)

        def wrap(found: Any) -> None:
            if hasattr(getattr(found, owner, None), method):
                self._hooks.wrap(getattr(found, owner), method, "flags", after=parsed)

        self._hooks.after_import(module, "flags", wrap)

    def discovery(self) -> Dict[str, Any]:
        files = [os.path.abspath(sites.file_of(module)) for module in sites.users_modules()[:_MOST_FILES]]
        command = list(map(str, getattr(sys, "argv", None) or ()))
        return {"flags": list(self._flags.values())[:_MOST_FLAGS], "files": files, "command": command}


def _is_a_launchers(frame: Any) -> bool:
    return str(frame.f_globals.get("__package__")).startswith(_LAUNCHERS)
