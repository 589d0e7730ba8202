"""A command as `fit` prints it: `env NAME=VALUE oomph run --apply REMEDY -- python train.py`, or any part of that."""

import os
import re
from collections.abc import Sequence

from msgspec import Struct

_RUN_OPTIONS_WITH_A_VALUE = ("--apply", "--record", "--find-nan", "--format", "-o", "--output")
_RUNS_A_SCRIPT = re.compile(
    r"(?:python[\d.]*|torchrun|accelerate|deepspeed)(?:\.exe)?|(?:torch\.distributed|accelerate)\..*"
)


class Command(Struct, frozen=True):
    job: tuple[str, ...]
    variables: tuple[tuple[str, str], ...] = ()
    remedies: tuple[str, ...] = ()  # as --apply takes them
    watcher: tuple[str, ...] = ()  # `oomph run` as it was typed, with its other options

    @classmethod
    def read(cls, words: Sequence[str]) -> "Command":
        rest, variables = list(words), []
        if rest[:1] == ["env"]:
            rest.pop(0)
            while rest and re.match(r"[A-Za-z_]\w*=", rest[0]):
                name, _, value = rest.pop(0).partition("=")
                variables.append((name, value))
        watcher, remedies = _take_watcher(rest)
        if not rest or rest[0].startswith("-"):
            return cls(tuple(words))
        return cls(tuple(rest), tuple(variables), tuple(remedies), tuple(watcher))

    def plus(self, variables: Sequence[tuple[str, str]], remedies: Sequence[str]) -> "Command":
        """Each takes the place of one that has its name."""
        by_name = {remedy.partition("=")[0] for remedy in remedies}
        kept = [remedy for remedy in self.remedies if remedy.partition("=")[0] not in by_name]
        merged = dict([*self.variables, *variables])
        return Command(self.job, tuple(merged.items()), tuple(dict.fromkeys([*kept, *remedies])), self.watcher)

    @property
    def notebook(self) -> str | None:
        """The one that stands where a script does. One that is a program's argument, as papermill's, is not."""
        script = next((word for word in self.job if word.lower().endswith((".py", ".ipynb"))), "")
        if not script.lower().endswith(".ipynb"):
            return None
        before = self.job[: self.job.index(script)]
        program = before[before.index("-m") + 1 :] if "-m" in before else before
        is_run = not program or ("-c" not in before and _RUNS_A_SCRIPT.fullmatch(os.path.basename(program[0])))
        return script if is_run else None

    @property
    def environment(self) -> tuple[str, ...]:
        return ("env", *(f"{name}={value}" for name, value in self.variables)) if self.variables else ()

    @property
    def words(self) -> tuple[str, ...]:
        if not (self.watcher or self.remedies or self.notebook):  # Python itself cannot run a notebook
            return (*self.environment, *self.job)
        applied = (word for remedy in self.remedies for word in ("--apply", remedy))
        return (*self.environment, *(self.watcher or ("oomph", "run")), *applied, "--", *self.job)


def _take_watcher(words: list[str]) -> tuple[list[str], list[str]]:
    """Removes `oomph run` and its options from the front. Returns those, and apart from them the remedies."""
    if words[1:4] == ["-m", "oomph", "run"]:
        count = 4
    elif words[1:2] == ["run"] and os.path.basename(words[0]) in ("oomph", "oomph.exe"):
        count = 2
    else:
        return [], []
    watcher, remedies = words[:count], []
    del words[:count]
    while words and words[0].startswith("-") and (word := words.pop(0)) != "--":
        given = [word, words.pop(0)] if word in _RUN_OPTIONS_WITH_A_VALUE and words else word.split("=", 1)
        if given[0] == "--apply":
            remedies += given[1:]
        else:
            watcher += given
    return watcher, remedies
