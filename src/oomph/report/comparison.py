"""The sections of a comparison."""

from collections.abc import Iterator

from oomph.model.comparison import ComparisonReport, Difference
from oomph.model.units import format_bytes, format_share
from oomph.report.sections import Item, Section

_BRIEF_LINES = 8


def change_in_words(found: Difference) -> str:
    if not found.growth:
        return "no change"
    share = f" ({format_share(abs(found.growth), found.before)})" if found.before and found.after else ""
    allowed = "" if found.allowed is None else f", where {format_bytes(found.allowed)} more is allowed"
    return f"{format_bytes(abs(found.growth))} {'more' if found.growth > 0 else 'less'}{share}{allowed}"


def opening(report: ComparisonReport, verbose: bool) -> Iterator[Section]:
    found = report.comparison
    yield Section("title", "", (Item(report.summary, found.totals[0].basis if found.totals else ""),))
    yield Section("pairs", "", (Item(found.before, "Before"), Item(found.after, "After")))
    yield Section("pairs", "In all", tuple(map(_item, found.totals)), is_charted=True)
    shown = found.lines if verbose else found.lines[:_BRIEF_LINES]
    heading = "By line" + " (-v has more)" * (shown != found.lines)
    yield Section("pairs", heading, tuple(map(_item, shown)), is_charted=True)


def _item(found: Difference) -> Item:
    before, after = ("not seen" if size is None else format_bytes(size) for size in (found.before, found.after))
    return Item(f"{before} -> {after}: {change_in_words(found)}", found.name, found.code or "")
