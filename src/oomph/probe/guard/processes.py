"""Keeps the probe in the environment of each process that the job starts.

Where the kernel holds nothing, only a Python can be guarded, so any other command is skipped and seems to succeed.
"""

import os
import re
import shutil
import sys
from typing import Any, Dict, List, Optional

from ..core.sites import PROBE
from .journal import Journal
from .patching import Function, around

_BOOT = os.path.join(PROBE, "boot")
_NOTHING = [sys.executable, "-ES", "-c", ""]
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*[dmtw]?")
_SKIPS_THE_GUARD = re.compile(r"-[bBdiOqsuv]*[IES]")


def attach(journal: Journal, is_held: bool) -> None:
    import subprocess

    settings = {name: value for name, value in os.environ.items() if name.startswith("OOMPH_")}

    def is_skipped(words: List[Any]) -> bool:
        words = list(map(os.fsdecode, words))
        # A missing program fails as ever: this is how libraries look for a tool.
        if is_held or not shutil.which(words[0]) or _loads_the_guard(words):
            return False
        shown = words[2].split() if words[1:2] == ["-c"] and words[0].endswith("sh") else words
        journal.note("command", os.path.basename("".join(shown[:1])))  # its arguments may hold a token
        return True

    def guarding(environment: Optional[Any]) -> Dict[str, str]:
        given = os.environ if environment is None else environment
        made = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
        others = [entry for entry in made.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != _BOOT]
        return {**made, **settings, "PYTHONPATH": os.pathsep.join([_BOOT, *others])}

    def popen(original: Function, process: Any, args: Any, executable: Any, *rest: Any) -> None:
        before, (cwd, environment, startup, flags, is_shell), after = rest[:3], rest[3:8], rest[8:]
        words = [args] if isinstance(args, (str, bytes, os.PathLike)) else list(args)
        words = ["/bin/sh", "-c", *words] if is_shell else words
        if is_skipped([executable or words[0], *words[1:]]):
            args, executable, is_shell, cwd = _NOTHING, None, False, None
        original(process, args, executable, *before, cwd, guarding(environment), startup, flags, is_shell, *after)

    def system(original: Function, command: Any) -> int:
        status = subprocess.call(command, shell=True, close_fds=False)
        return -status if status < 0 else status << 8

    def replace_process(original: Function, path: Any, argv: Any, env: Any = None, **options: Any) -> Any:
        if is_skipped([path, *argv[1:]]):
            path, argv = _NOTHING[0], _NOTHING
        return (execve if original is execv else original)(path, argv, guarding(env), **options)

    execv, execve = os.execv, os.execve
    subprocess._USE_POSIX_SPAWN = False  # type: ignore[misc]  # or a command would be looked at twice
    around(subprocess, "Popen._execute_child", popen)
    around(os, "system", system)
    for name in ("execv", "execve", "posix_spawn", "posix_spawnp"):
        around(os, name, replace_process)


def _loads_the_guard(words: List[str]) -> bool:
    if not _PYTHON.fullmatch(os.path.basename(words[0])):
        try:
            with open(shutil.which(words[0]) or words[0], "rb") as file:
                first = file.readline(512).decode(errors="replace")
        except OSError:
            return False
        words = first[2:].split() if first.startswith("#!") else []
        words = words[1:] if words and os.path.basename(words[0]) == "env" else words
        if not words or not _PYTHON.fullmatch(os.path.basename(words[0])):
            return False
    for previous, word in zip(words, words[1:]):
        if _SKIPS_THE_GUARD.match(word):
            return False
        if word in ("-c", "-m") or not (word.startswith("-") or previous in ("-W", "-X")):
            break
    return True
