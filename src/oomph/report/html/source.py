"""Short excerpts of the user's source, with bytes in the margin.

The page gets attached to issues, and a log or a stored report can name any file. So a file is quoted only if it is
Python, and only around a line that still reads as the report says.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from oomph.model.parts import peak_basis
from oomph.model.report import Report
from oomph.model.site import Site, cell_name
from oomph.recording.source import read_lines
from oomph.report.html.figure import Figure

_MOST_LINES, _CONTEXT, _LONGEST_LINE = 12, 1, 200

_Place = tuple[str, int]


class _Line(NamedTuple):
    number: int
    code: str
    size: int
    anchor: str | None
    follows_a_gap: bool


def _place_of(site: Site) -> _Place:
    return site.file if site.cell is None else cell_name(site.file, site.cell), site.line


class Excerpts:
    def __init__(self, report: Report) -> None:
        self._basis = peak_basis(report)
        parts = report.peak.parts if report.peak else ()
        self._what = "at the peak" if not report.run else "at the failure" if parts else "when last counted"
        self._bytes = Counter[_Place]()
        self._code: dict[_Place, str] = {}
        for part in parts or (report.run.growing if report.run else ()):
            if part.site:
                self._bytes[_place_of(part.site)] += part.bytes
                self._code[_place_of(part.site)] = part.site.code or ""
        least = self._bytes.total() / 1000
        largest = [place for place, size in self._bytes.most_common(_MOST_LINES) if size >= least and self._code[place]]
        self._anchors = {place: f"line-{index}" for index, place in enumerate(largest)}

    def anchor(self, site: Site) -> str | None:
        return self._anchors.get(_place_of(site))

    def listing(self) -> Figure | None:
        if not self._anchors:
            return None
        files = {file: list(self._rows(file)) for file in dict.fromkeys(file for file, _ in self._anchors)}
        content = {"files": files, "most": max(self._bytes.values())}
        remark = f"The margin has what each line's tensors or variable held {self._what}."
        return Figure("source.html", "Your source", self._basis, content, remark)

    def _rows(self, file: str) -> Iterator[_Line]:
        written, shown = read_lines(file), dict[int, str]()
        for number in (line for name, line in self._anchors if name == file):
            code = self._code[file, number]
            if 0 < number <= len(written) and written[number - 1].strip()[: len(code)] == code:
                around = range(max(number - _CONTEXT, 1), min(number + _CONTEXT, len(written)) + 1)
                shown |= {near: written[near - 1].rstrip() for near in around if written[near - 1].strip()}
            else:
                shown[number] = code
        for number, text in sorted(shown.items()):
            code, anchor = text.expandtabs(4)[:_LONGEST_LINE], self._anchors.get((file, number))
            yield _Line(number, code, self._bytes[file, number], anchor, follows_a_gap=number - 1 not in shown)
