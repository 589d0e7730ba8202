"""The outline for a terminal. Code is never wrapped, so that it can be copied."""

import re
import textwrap
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from oomph.report.glyphs import bar, sparkline
from oomph.report.sections import Item, Section

_BOLD, _DIM, _CYAN = "1", "2", "36"
_PATCH_COLOURS = {"-": "31", "+": "32", "@": _DIM}
_NARROWEST = 20
_BAR_CELLS = 20
_NARROWEST_COLUMN = 36


def to_text(sections: list[Section], width: int, colour: bool, blocks: bool, folder: str = "") -> str:
    """`blocks` draws with block characters, and not in ASCII. A line under `folder` is named from there."""
    sections = [_named_from(folder, section) for section in sections] if folder else sections
    page = _Page(max(width, _NARROWEST), colour, blocks)
    lines: list[str] = []
    for section in sections:
        if lines and not section.continues:
            lines.append("")
        lines += page.section(section)
    return "\n".join(lines) + "\n"


def _named_from(folder: str, section: Section) -> Section:
    shorten = partial(re.compile(rf"(?<![^\s(]){re.escape(folder)}[/\\](?=\S+(?::|, cell )\d)").sub, "")
    items = (replace(item, text=shorten(item.text), label=shorten(item.label)) for item in section.items)
    return replace(section, items=tuple(items))


class _Page:
    def __init__(self, width: int, colour: bool, blocks: bool) -> None:
        self.width = width
        self.colour = colour
        self.blocks = blocks

    def section(self, section: Section) -> Iterator[str]:
        yield from self._wrap(section.heading, style=_BOLD)
        column = max(len(item.label) for item in section.items) + 4
        for number, item in enumerate(section.items, 1):
            indent = 4
            if section.style == "title":
                yield from self._title(item)
            elif section.style in ("prose", "fix"):
                yield from self._wrap(item.text, "  ")
            elif section.style == "steps":
                yield from self._wrap(item.text, f"  {number}. ")
                indent = 7
            else:
                yield from self._pair(item, column, max(len(other.text) for other in section.items))
                indent = column if self.width - column >= _NARROWEST_COLUMN else 4
            yield from (" " * indent + self._paint(line, _CYAN) for line in item.code.splitlines())
            yield from self._to_copy(item, indent)

    def _title(self, item: Item) -> list[str]:
        tags = f"[{item.label}]" if item.label else ""
        if tags and len(item.text) + 2 + len(tags) <= self.width:
            return [f"{self._paint(item.text, _BOLD)}  {self._paint(tags, _DIM)}"]
        return [*self._wrap(item.text, style=_BOLD), *self._wrap(tags, style=_DIM)]

    def _to_copy(self, item: Item, indent: int) -> Iterator[str]:
        """Indenting would change a patch, and a command of several lines."""
        for line in item.patch.splitlines():
            yield self._paint(line, _PATCH_COLOURS.get(line[:1]))
        lead = "" if "\n" in item.command else " " * indent
        yield from (lead + self._paint(line, _CYAN) for line in item.command.splitlines())

    def _pair(self, item: Item, column: int, longest: int) -> Iterator[str]:
        label = f"  {item.label}".ljust(column)
        if item.share is not None and column + longest + 2 + _BAR_CELLS <= self.width:
            yield f"{label}{item.text:>{longest}}  {bar(item.share, _BAR_CELLS, self.blocks)}".rstrip()
        elif item.curve and column + len(item.curve) + 2 + longest <= self.width:
            yield f"{label}{sparkline(item.curve, self.blocks)}  {item.text}"
        elif item.curve and len(item.curve) + 4 <= self.width:
            yield from self._wrap(f"{item.label}: {item.text}", "  ")
            yield f"    {sparkline(item.curve, self.blocks)}"
        elif self.width - column >= min(_NARROWEST_COLUMN, longest):
            yield from self._wrap(item.text, label)
        else:
            yield from self._wrap(item.label, "  ")
            yield from self._wrap(item.text, "    ")

    def _wrap(self, text: str, lead: str = "", style: str | None = None) -> list[str]:
        lines = textwrap.wrap(
            text, self.width, initial_indent=lead, subsequent_indent=" " * len(lead), break_on_hyphens=False
        )
        return [self._paint(line, style) for line in lines]

    def _paint(self, text: str, style: str | None) -> str:
        return f"\x1b[{style}m{text}\x1b[0m" if self.colour and style else text
