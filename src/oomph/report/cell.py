"""What is alive in a notebook after a cell has run out of memory."""

from collections.abc import Iterator

from oomph.model.cell import CellReport, Held
from oomph.model.units import format_bytes
from oomph.report import findings as usual
from oomph.report.sections import Item, Section

_WORTH_FREEING = 1 << 20


def findings(report: CellReport, verbose: bool) -> Iterator[Section]:
    """What is alive comes before the advice, since no retry has room until the traceback is freed."""
    first, *others = report.findings
    yield from usual.cause(report, first, verbose)
    if report.traceback_bytes >= _WORTH_FREEING:
        offer = (
            f"The failed cell's traceback still holds {format_bytes(report.traceback_bytes)} that no variable does "
            "(measured), so another try would have that much less. To free it, and keep your variables, run:"
        )
        yield Section("prose", "", (Item(offer, command="%oomph free"),))
    heading = f"What your variables hold{' on the GPU' if report.is_on_device else ''} (measured)"
    yield Section("pairs", heading, tuple(map(_row, report.variables)))
    yield from usual.advice(first, verbose)
    for finding in others if verbose else ():
        yield from usual.cause(report, finding, verbose)
        yield from usual.advice(finding, verbose)


def _row(held: Held) -> Item:
    where = f", from {held.site}" if held.site else ""
    if held.name.startswith("Out["):
        where = ", kept as that cell's value; `%reset -f out` drops those"
    return Item(format_bytes(held.bytes) + where, held.name)
