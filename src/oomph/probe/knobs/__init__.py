"""Finds the flags that a job defines, as it parses them, and its own source files. See `oomph.model.discovery`."""

import os
import sys
from typing import Any, Callable, Dict, Iterator, List, Tuple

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
        return {"flags": list(self._flags.values())[:_MOST_FLAGS], "files": files, "command": self._command()}

    def _command(self) -> List[str]:
        """The script, its flags and its settings files. A shell may have put a secret in any other word."""
        words = list(map(str, getattr(sys, "argv", None) or ()))
        spellings = {spelling for flag in self._flags for spelling in flag}
        names = [word.lstrip("+").partition("=")[0] for word in words[1:]]
        paths = [word.rpartition("=")[2] for word in words[1:]]
        return [*words[:1], *filter(spellings.__contains__, names), *filter(parsers.SETTINGS_FILE.fullmatch, paths)]


def _is_a_launchers(frame: Any) -> bool:
    return str(frame.f_globals.get("__package__")).startswith(_LAUNCHERS)
