"""The user's own frames in a snapshot's call stacks."""

from collections.abc import Callable
from functools import cache
from typing import Any

from oomph.model.site import Site, is_library_path

Calls = tuple[Site, ...]  # outermost first
ReadLines = Callable[[str], list[str]]

_LONGEST_NAME, _LONGEST_CODE = 500, 200


class Stacks:
    def __init__(self, read_lines: ReadLines) -> None:
        self._seen: dict[int, Calls] = {}
        self._lines = cache(read_lines)
        self._site = cache(self._site_of)

    def calls(self, frames: Any) -> Calls:
        if not isinstance(frames, list):
            return ()
        if id(frames) not in self._seen:  # the snapshot keeps each list alive
            found = (
                self._site(file, line, name)
                for frame in reversed(frames)
                if isinstance(frame, dict)
                and isinstance(file := frame.get("filename"), str)
                and isinstance(line := frame.get("line"), int)
                and isinstance(name := frame.get("name"), str)
            )
            self._seen[id(frames)] = tuple(filter(None, found))
        return self._seen[id(frames)]

    def _site_of(self, file: str, line: int, name: str) -> Site | None:
        is_python = file.endswith(".py") or file.startswith("<")  # C++ frames are mixed in
        if not is_python or len(file) > _LONGEST_NAME or is_library_path(file):
            return None
        lines = self._lines(file)
        code = lines[line - 1].strip()[:_LONGEST_CODE] if 0 < line <= len(lines) else None
        return Site(file, line, name[:_LONGEST_NAME], code or None)
