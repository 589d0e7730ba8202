"""What was counted in a real job: its peak, its memory over time, and its processes."""

from collections.abc import Iterator
from itertools import accumulate

from oomph.model.report import History, LineBytes, Overview, Peak, Report, Share
from oomph.model.units import format_bytes
from oomph.model.words import ending
from oomph.report.findings import shares
from oomph.report.sections import Item, Section

_BRIEF_PROCESSES, _BRIEF_LINES, _BRIEF_HISTORIES = 8, 3, 2
_CURVE_CELLS = 36


def closing(report: Report, verbose: bool) -> Iterator[Section]:
    if report.findings and not verbose:
        return
    if report.peak:
        yield from _peak(report.peak)
    yield over_time(report, verbose)
    if report.run:
        yield Section("pairs", "The run (measured)", tuple(_overview(report.run, verbose)))


def in_passing(report: Report) -> Iterator[Item]:
    if not report.findings:
        return
    if report.peak and report.peak.by_line:
        lines = (f"{line.site} {_held(line)}" for line in report.peak.by_line[:_BRIEF_LINES])
        yield Item(f"{'; '.join(lines)} (measured)", "By line")
    if report.run:
        facts = [_steps(report.run)] if report.run.steps else []
        if report.run.exit_status:
            facts.append(f"ended with {ending(report.run.exit_status)}")
        if facts:
            yield Item(", ".join(facts), "The run")


def _held(line: LineBytes) -> str:
    return format_bytes(line.bytes) + (f", held by {line.name}" if line.name else "")


def _peak(peak: Peak) -> Iterator[Section]:
    roles = tuple(Share(role, role.capitalize(), size, "measured") for role, size in peak.by_role.items() if size)
    yield Section("shares", "What was alive, by role", shares(roles), is_charted=True)
    yield Section("pairs", "By line (measured)", tuple(Item(_held(x), str(x.site)) for x in peak.by_line))


def over_time(report: Report, verbose: bool) -> Section:
    shown = report.histories if verbose else report.histories[:_BRIEF_HISTORIES]
    heading = f"Over time ({shown[0].basis})" if shown else ""
    return Section("pairs", heading, tuple(map(_curve, shown)), is_charted=True)


def _curve(history: History) -> Item:
    """Each cell is the highest of its stretch, on a scale from the lowest reading to the peak."""
    totals, first = history.totals, history.at[0]
    extent, least, most = max(history.at[-1] - first, 1), min(totals), max(totals)
    cells: dict[int, int] = {}
    for at, size in zip(history.at, totals, strict=True):
        cell = min((at - first) * _CURVE_CELLS // extent, _CURVE_CELLS - 1)
        cells[cell] = max(size, cells.get(cell, 0))
    held = accumulate(range(_CURVE_CELLS), lambda size, cell: cells.get(cell, size), initial=totals[0])
    if format_bytes(least) == format_bytes(most):
        return Item(f"steady at {format_bytes(most)}", history.name)
    curve = tuple((size - least) / (most - least) for size in held)[1:]
    return Item(f"{format_bytes(least)} to {format_bytes(most)}", history.name, curve=curve)


def _steps(run: Overview) -> str:
    return f"{run.steps:,} {run.step_source} ({', '.join(run.frameworks) or 'no framework'})"


def _overview(run: Overview, verbose: bool) -> Iterator[Item]:
    if run.steps:
        yield Item(_steps(run), "Steps")
    if run.exit_status:
        yield Item(ending(run.exit_status), "Ended with")
    busy = [process for process in run.processes if process.steps] or list(run.processes)
    for process in run.processes if verbose else busy[:_BRIEF_PROCESSES]:
        if sizes := ", ".join(f"{format_bytes(size)} {what}" for what, size in process.sizes.items() if size):
            yield Item(f"at most {sizes} seen", process.name.capitalize())
