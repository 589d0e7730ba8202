"""Has an answer name a notebook's lines by their cells. Until here, they count through all of its joined cells."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from oomph.files.joined import NotebookFile, is_a_kernels, open_notebook, places_in
from oomph.masks import mask_text
from oomph.model.command import Command
from oomph.model.edit import shown_path
from oomph.model.plan import Lines
from oomph.model.report import LineBytes
from oomph.model.site import KERNEL, Site

_Value = TypeVar("_Value")
_LONGEST_CODE = 200


def with_parts_replaced(whole: _Value, replacement: Callable[[object], object]) -> _Value:
    """`replacement` gives None for a part that is to be looked into, or left as it is."""

    def copied(part: Any) -> Any:
        if (new := replacement(part)) is not None:
            return new
        if isinstance(part, Struct):
            return replace(part, **{name: copied(inner) for name, inner in asdict(part).items()})
        return tuple(map(copied, part)) if isinstance(part, tuple) else part

    copy: _Value = copied(whole)
    return copy


class CellNames:
    """Where the command runs no notebook, it changes nothing."""

    def __init__(self, command: Sequence[str]) -> None:
        self._notebook: NotebookFile | None = None
        with suppress(OSError, ValueError, RecursionError):  # what starts the job says what is wrong
            path = Command.read(command).notebook
            self._notebook = open_notebook(path) if path else None
        if self._notebook:
            joined, path = self._notebook.joined, self._notebook.path
            self._places, self._lines = places_in(joined), joined.split("\n")
            self._file = KERNEL if is_a_kernels(joined) else shown_path(path)
            names = "|".join(map(re.escape, (path, shown_path(path))))
            self._mention = re.compile(rf'"(?:{names})", line (\d+)|(?<![\w/.-])(?:{names}):(\d+)')

    def saying(self, say: Callable[[str], None]) -> Callable[[str], None]:
        return lambda text: say(self.within(text))

    def within(self, value: _Value) -> _Value:
        """A copy of a report, or of any part of one."""
        return with_parts_replaced(value, self._renamed) if self._notebook else value

    def _renamed(self, part: object) -> object:
        if isinstance(part, str):
            return self._mention.sub(self._in_words, part)
        return self._placed(part) if isinstance(part, Site | LineBytes | Lines) else None

    def _in_words(self, mention: re.Match[str]) -> str:
        assert self._notebook
        return str(self._placed(Site(self._notebook.path, int(mention[1] or mention[2]))))

    def _placed(self, place: Site | LineBytes | Lines) -> Site | LineBytes | Lines:
        assert self._notebook
        if place.file != self._notebook.path or place.line not in self._places:
            return place
        cell, line = self._places[place.line]
        if isinstance(place, Lines):
            place = replace(place, last_line=place.last_line - place.line + line)
        elif isinstance(place, Site) and place.code:  # a magic as it was written, and not as the call that ran
            place = replace(place, code=mask_text(self._lines[place.line - 1].strip())[:_LONGEST_CODE])
        return replace(place, file=self._file, cell=cell, line=line)
