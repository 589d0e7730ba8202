"""One append-only file of JSON lines for this process. The format is described in docs/recordings.md."""

import json
import os
import sys
import time
from contextlib import suppress
from typing import Any, Dict, Optional

from .masks import mask
from .signals import reraise_if_the_jobs

FORMAT = 1
_MOST_BYTES = 4 << 20
_KEPT_FOR_ENDINGS = 1 << 20
_ROUTINE = ("sample", "census")
# Loader workers are started anew each epoch, and must leave room for the processes that matter more.
_MOST_FILES, _MOST_WORKER_FILES = 256, 48


def notice(text: str) -> None:
    """Straight to the descriptor: the job may have replaced sys.stderr with a logger."""
    with suppress(OSError):
        os.write(2, ("oomph: " + "".join(c if c.isprintable() else " " for c in mask(text))[:300] + "\n").encode())


class Recorder:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.is_worker = False
        self.begin_again()

    def begin_again(self) -> None:
        """After a fork. The file is made at the first event, so an idle child leaves none."""
        self._path: Optional[str] = None
        self._written = 0
        self.is_open = True

    def write(self, type: str, **fields: Any) -> None:
        room = _MOST_BYTES - self._written - (_KEPT_FOR_ENDINGS if type in _ROUTINE else 0)
        if not self.is_open or room <= 0:
            return
        try:
            if self._path is None and not self._create():
                return
            # Samples are frequent, and hold only numbers.
            self._append(dict(fields if type == "sample" else mask(fields), type=type))
            if type in _ROUTINE and self._written >= _MOST_BYTES - _KEPT_FOR_ENDINGS:
                self._append({"type": "gap", "what": "later samples", "why": "the recording reached its size limit"})
        except OSError as error:
            reraise_if_the_jobs(error)
            self.is_open = False
            with suppress(OSError):  # a second name needs neither space nor a descriptor
                os.link(self._path or "", f"{self._path}.cut")
            if not self.is_worker:
                notice(f"recording stopped, and the job goes on: {error.strerror}")

    def announce(self) -> None:
        """Only the first process has to show that the probe got in. The others wait until their role is known."""
        with suppress(OSError):
            if any(name.startswith("process-") for name in os.listdir(self.folder)):
                return
        self.write("started")

    def _create(self) -> bool:
        files = len(os.listdir(self.folder))
        self.is_open = files < (_MOST_WORKER_FILES if self.is_worker else _MOST_FILES)
        if self.is_open:
            self._path = os.path.join(self.folder, f"process-{os.getpid()}-{int(time.time() * 1000)}.jsonl")
            rank = os.environ.get("RANK", "")
            self._append(
                {
                    "type": "process",
                    "format": FORMAT,
                    "pid": os.getpid(),
                    "parent": os.getppid(),
                    "rank": int(rank) if rank.isdecimal() else None,
                    "is_worker": self.is_worker,
                    "python": sys.version.split()[0],
                }
            )
            if files == _MOST_FILES - 1:
                self._append({"type": "gap", "what": "later processes", "why": "the recording holds no more of them"})
        return self.is_open

    def _append(self, event: Dict[str, Any]) -> None:
        assert self._path
        line = json.dumps({key: value for key, value in event.items() if value is not None}, separators=(",", ":"))
        # Opened each time: a job that closes its descriptors could otherwise have its own file written to.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            self._written += os.write(descriptor, line.encode() + b"\n")
        finally:
            os.close(descriptor)
