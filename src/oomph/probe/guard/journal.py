"""What the guard held back, one JSON pair a line, for the host to report. The warden adds to the same file."""

import json
import os
from contextlib import suppress
from typing import Set, Tuple


class Journal:
    def __init__(self, scratch: str) -> None:
        self._path = os.path.join(scratch, "journal.jsonl")
        self._seen: Set[Tuple[str, str]] = set()

    def note(self, kind: str, subject: str) -> None:
        if (kind, subject) not in self._seen:
            self._seen.add((kind, subject))
            with suppress(OSError), open(self._path, "ab", buffering=0) as file:
                file.write(json.dumps([kind, subject]).encode() + b"\n")
