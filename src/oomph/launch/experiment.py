"""What a search alters in one dry run, and what it learns there besides the trace."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from oomph.launch.changes import apply_setting
from oomph.launch.guard import Guard


@dataclass
class Experiment:
    changes: dict[str, str | None] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)  # read in place of the user's own
    environment: tuple[str, ...] = ()  # as NAME=VALUE
    applied: set[str] = field(default_factory=set)

    def prepare(self, guard: Guard, folder: Path) -> dict[str, str]:
        """Returns variables for the job."""
        for path, contents in self.files.items():
            guard.substitute(path, contents)
        variables = dict(variable.split("=", 1) for variable in self.environment)
        return {**variables, **apply_setting(self.changes, str(folder))}

    def collect(self, folder: Path) -> None:
        self.applied = set()
        for path in folder.glob("process-*"):
            with suppress(OSError, ValueError):
                events = map(json.loads, path.read_bytes().splitlines())
                self.applied.update(event["name"] for event in events if event.get("outcome") == "applied")
