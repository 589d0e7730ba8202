"""The texts that a setting can stand in, and how one is changed. The command is one too, with NUL between its words."""

import codecs
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from oomph.masks import secret_lines
from oomph.model.patches import hunks

BETWEEN = "\0"
HUNDREDTHS = 100
_LARGEST_FILE = 1 << 20
_UTF_16 = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}

Value = bool | str | tuple[int, ...]


class Text(NamedTuple):
    path: str  # empty for the command
    contents: str
    encoding: str = "utf-8"

    def encoded(self) -> bytes:
        return self.contents.encode(self.encoding, "surrogateescape")


class Place(NamedTuple):
    """Where a value stands, or else where a flag for it would go."""

    text: Text
    start: int
    end: int
    lead: str = ""  # the flag that is absent
    gap: str = ""  # what comes before each of that flag's values; empty if it takes none
    form: str = ""  # how to write its numbers, if not as what stands here does: 513,513


class Setting(NamedTuple):
    name: str
    value: Value
    place: Place
    help: str = ""
    choices: tuple[str, ...] = ()
    is_fraction: bool = False  # its value counts hundredths, since the search is over whole numbers

    def meant_by(self, number: int) -> int | float:
        return number / HUNDREDTHS if self.is_fraction else number

    def shown(self, value: Value) -> str:
        return " x ".join(str(self.meant_by(part)) for part in value) if isinstance(value, tuple) else str(value)


def command_text(command: Iterable[str]) -> Text:
    return Text("", BETWEEN.join(command))


def read_text(path: str) -> Text | None:
    """Any byte order mark and the line endings are kept, so that a changed copy differs only in its values."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_FILE:
            return None
        with open(path, "rb") as file:
            data = file.read()
        encoding = _UTF_16.get(data[:2], "utf-8")
        return Text(os.path.realpath(path), data.decode(encoding, "surrogateescape"), encoding)
    except (OSError, ValueError):
        return None


def changed(values: Iterable[tuple[Setting, Value]]) -> dict[Text, Text]:
    """Each text that is touched, before and after."""
    after: dict[Text, str] = {}
    for setting, value in sorted(values, key=lambda pair: pair[0].place.start)[::-1]:
        text, start, end = setting.place[:3]
        contents = after.get(text, text.contents)
        after[text] = (
            contents[:start]
            + _written(setting.place, setting.shown(value) if setting.is_fraction else value)
            + contents[end:]
        )
    return {text: text._replace(contents=contents) for text, contents in after.items()}


def _written(place: Place, value: Value) -> str:
    parts = list(map(str, value)) if isinstance(value, tuple) else [str(value)]
    old = place.text.contents[place.start : place.end]
    if isinstance(value, tuple) and (old or place.form):
        parts = [re.sub(r"\d[\d_]*", lambda _: parts.pop(0), place.form or old)]
    if not old:
        return place.lead + "".join(place.gap + part for part in parts if place.gap)
    return parts[0].lower() if old.islower() else parts[0]


def diff_of(texts: dict[Text, Text]) -> str:
    lines: list[str] = []
    for before, after in texts.items():
        if before.path:
            name, old = shown_path(before.path), _lines(before)
            hidden = secret_lines(old, is_literal=not name.endswith(".py"))
            if body := list(hunks(old, _lines(after), hidden, context=1)):
                lines += [f"--- {name}", f"+++ {name}", *body]
    return "\n".join(lines)


def _lines(text: Text) -> list[str]:
    contents = text.encoded().decode(text.encoding, "replace").removeprefix("\ufeff")
    return re.split(r"\r\n?|\n", contents.rstrip("\r\n"))


def shown_path(path: str) -> str:
    return path.removeprefix(os.path.join(os.path.realpath(os.curdir), ""))
