"""A notebook in a dry run. Its commands run behind the guard, except those that install or log in."""

import functools
import os
import re
import subprocess
from typing import Any, Callable, Dict

from ..core import notebook, sites
from ..core.masks import mask_text
from ..guard.patching import Function, around
from .rewrite import rewritten
from .session import DryRun

_START = r"(?:^|(?<=[;&|(]))[ \t]*(?:\w+=\S*[ \t]+)*"
_OPTIONS = r"(?:-\S+[ \t]+)*"
_SETS_UP = re.compile(
    rf"{_START}(?:sudo[ \t]+)?(?:\S*python\S*[ \t]+{_OPTIONS})?(?:\S*/)?(?P<what>"
    rf"(?:(?:uv[ \t]+)?pip[\d.]*|uv|conda|(?:micro)?mamba|apt(?:-get)?|yum|brew|npm|poetry)[ \t]+{_OPTIONS}"
    r"(?:(?:un)?install|remove|add|sync|update|upgrade)|(?:wandb|huggingface-cli|hf auth)[ \t]+login)\b",
    re.M,
)
_PROGRAM = re.compile(rf"{_START}(?:sudo[ \t]+)?(?:[^\s;&|]*/)?([\w.:-]+)", re.M)
# Programs that train nothing, so that their failure hides no part of the job.
_HOUSEKEEPING = re.compile(
    r":|nvidia-smi|nvcc|gpustat|free|df|du|lscpu|uname|which|date|pwd|cd|ls|tree|find|cat|head|tail|wc|grep|sed|awk|sort"
    r"|echo|export|set|true|mkdir|rm|rmdir|cp|mv|ln|touch|chmod|tar|(?:un|g|gun)?zip|7z|wget|curl|git|gdown|gsutil|kaggle"
    r"|pip[\d.]*|apt(?:-get)?|jupyter"
)
# They ask the person at the notebook, and what they set up is there already or cannot be had.
_PROMPTS = (
    ("google.colab.drive", "mount"),
    ("google.colab.userdata", "get"),
    ("huggingface_hub._login", "notebook_login"),
    ("huggingface_hub._login", "login"),
)


class DryShell(notebook.Shell):
    def __init__(self, run: DryRun, variables: Dict[str, Any]) -> None:
        super().__init__(variables)
        self._run = run
        around(subprocess, "Popen._execute_child", self._start)
        for module, name in _PROMPTS:
            run.hooks.after_import(module, "a notebook's prompts", functools.partial(self._leave_out, name))

    def compiled(self, source: str, path: str, finish: Callable[[Any], None]) -> Any:
        return rewritten(source, path, self._run.branches, finish, notebook.MAY_AWAIT)

    def cannot_run(self, magic: str) -> None:
        self._doubt(magic, "needs a kernel, so it was left out, and it may be a part of the job")

    def command(self, text: str, **options: Any) -> "subprocess.CompletedProcess[str]":
        programs = _PROGRAM.findall(_SETS_UP.sub(":", re.sub(r"\\\n|\"[^\"]*\"|'[^']*'|[<>]&\d", " ", text)))
        job = next((program for program in programs if not _HOUSEKEEPING.fullmatch(program)), None)
        if job and self._run.ledger.next_key > 1:
            self._doubt(f"the notebook starts {job}", "after using the GPU itself, and the two are not added up")
        done = super().command(text, stdin=subprocess.DEVNULL, **options)
        if job and done.returncode:
            self._doubt(f"the command with {job}", f"ended with status {done.returncode}")
        return done

    def _doubt(self, before: str, after: str) -> None:
        file, line = sites.caller() or ("the notebook", 0)
        self._run.note("gap", mask_text(f"{before} at {file}:{line} {after}"))

    def _leave_out(self, name: str, module: Any) -> None:
        def nothing(*args: Any, **kwargs: Any) -> str:
            self._run.note("skipped", f"{module.__name__.replace('._login', '')}.{name}")
            return ""

        around(module, name, nothing)

    def _start(self, original: Function, process: Any, args: Any, *rest: Any) -> None:
        """Whether a cell says `!pip install`, or calls on `os.system` or `subprocess` for it."""
        words = [os.fsdecode(word) for word in ([args] if isinstance(args, (str, bytes, os.PathLike)) else args)]
        if len(words) == 1 and _SETS_UP.search(words[0]):
            args = _SETS_UP.sub(self._in_its_place, words[0])
        elif words[1:2] == ["-c"] and words[0].endswith("sh"):
            args = [*words[:2], _SETS_UP.sub(self._in_its_place, words[2]), *words[3:]]
        elif _SETS_UP.match(" ".join(words)):
            self._in_its_place(_SETS_UP.match(" ".join(words)))
            args = ["/bin/sh", "-c", ":"]
        original(process, args, *rest)

    def _in_its_place(self, found: Any) -> str:
        """The shell's command that does nothing with its arguments."""
        words = found.group("what").split()
        self._run.note("skipped", f"{words[0]} {words[-1]}")
        return " :"


def attach(run: DryRun) -> None:
    notebook.make_shell = functools.partial(DryShell, run)
