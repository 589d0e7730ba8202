"""What the host and the warden tell each other, and where things are in the scratch folder."""

import json
import os
from typing import Literal, NamedTuple

# namespaces: the kernel lays the job's changes over the files. filter: the warden does. python: only Python does.
Boundary = Literal["namespaces", "filter", "python"]

LAYER = "files"  # the job's changes, under their absolute paths
GIVEN = "given"  # what the layer starts with
TEMPORARY = "tmp"  # the job's TMPDIR, where there are no namespaces
JOURNAL = "journal.jsonl"
OUTCOME = "outcome.json"
MADE_UP = "made-up"  # the probe makes this just before the first made-up value can reach a file
KILLED = -9
LAUNCHERS = ("srun", "sbatch", "qsub", "bsub", "docker", "kubectl")  # skipped, since they start work elsewhere
LARGEST_COPY = 2 << 30  # of a real file that the job opens for writing
UNCHANGED = (0, 0)  # the times of what was put in the layer before the job began


class Orders(NamedTuple):
    scratch: str
    boundaries: list[Boundary]  # to try, in this order
    allow_write: list[str]
    allow_network: bool
    host: int


class Outcome(NamedTuple):
    status: int | None = None  # the job's, if it was started
    start_error: int = 0  # or the errno of starting it
    unavailable: str = ""  # or why no boundary could be had


class Unavailable(Exception):
    """This machine cannot give a boundary. The job has not started."""


class Journal:
    """What was held back or let through, one JSON pair a line. The probe adds to the same file."""

    def __init__(self, scratch: str) -> None:
        self._file = open(os.path.join(scratch, JOURNAL), "ab", buffering=0)  # noqa: SIM115
        self._seen: set[tuple[str, str]] = set()

    def note(self, kind: str, subject: str) -> None:
        if (kind, subject) not in self._seen:
            self._seen.add((kind, subject))
            self._file.write(json.dumps([kind, subject]).encode() + b"\n")


def read_journal(scratch: str | os.PathLike[str]) -> dict[str, list[str]]:
    """The subjects of each kind, in order. A process that was killed may have left half a line."""
    found: dict[str, dict[str, None]] = {}
    with open(os.path.join(scratch, JOURNAL), "rb") as file:
        for line in file:
            try:
                kind, subject = json.loads(line)
            except ValueError:
                continue
            found.setdefault(kind, {})[subject] = None
    return {kind: list(subjects) for kind, subjects in found.items()}
