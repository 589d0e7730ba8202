"""What changed between two reports, in all and by line."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from oomph.model.comparison import Comparison, ComparisonReport, Difference
from oomph.model.errors import OomphError
from oomph.model.parts import peak_basis, short
from oomph.model.plan import PlanReport
from oomph.model.report import Basis, Part, Report, Verdict
from oomph.model.site import Site
from oomph.model.units import format_bytes, parse_size

_MOST_LINES = 20


class Threshold(NamedTuple):
    """One of the two is nothing."""

    bytes: int = 0
    percent: Decimal = Decimal(0)

    def allows(self, before: int) -> int:
        return self.bytes + int(before * self.percent / 100)


def parse_threshold(text: str) -> Threshold:
    if found := re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) *%|0", text.strip()):
        return Threshold(percent=Decimal(found[1] or 0))
    try:
        if not text.strip().isdigit():  # 10 is far likelier to mean percent than bytes
            return Threshold(parse_size(text))
    except OomphError:
        pass
    raise OomphError(f"{text!r} is not a threshold.", "Write it like 10% or 200MiB.")


def compare(before: Report, after: Report, names: tuple[str, str], threshold: Threshold | None) -> ComparisonReport:
    """Only the totals are held to the threshold: an edit can move memory from line to line, and cost nothing."""
    old, new = _totals(before), _totals(after)
    totals = tuple(
        Difference(*key, old[key], new[key], allowed=threshold.allows(old[key]) if threshold else None)
        for key in new
        if key in old
    )
    doubts = [f"{name} {why}" for name, side in zip(names, (before, after), strict=True) if (why := _doubt(side))]
    doubts += [f"{names[1]} lacks {_in_a_sentence(key[0])}" for key in old if totals and key not in new]
    verdict, summary = _judged(totals, doubts, is_held=threshold is not None)
    notes = [f"Also, {doubt}." for doubt in doubts if doubt not in summary]
    if before.run and after.run:
        notes.append("A recording follows only the variables that grow, so a line that holds steady is not seen.")
        if before.run.steps != after.run.steps:
            notes.append(f"The runs differ in length: {before.run.steps:,} steps before, {after.run.steps:,} after.")
    lines = _lines(before, after) if totals else ()
    return ComparisonReport(
        command="report",
        verdict=verdict,
        summary=summary,
        notes=tuple(notes),
        comparison=Comparison(*names, totals, lines),
    )


def _judged(totals: tuple[Difference, ...], doubts: list[str], is_held: bool) -> tuple[Verdict, str]:
    if not totals:
        return "cannot-tell", "Cannot tell: the two have no figure in common. Compare two runs, plans or snapshots"
    over = [total for total in totals if total.allowed is not None and total.growth > total.allowed]
    told = max(over or totals, key=lambda total: (total.growth > 0, abs(total.growth) / (total.before or 1)))
    name = _in_a_sentence(told.name)
    change = f"{name} went from {format_bytes(told.before or 0)} to {format_bytes(told.after or 0)}"
    change = change if told.growth else f"{name} stayed at {format_bytes(told.after or 0)}"
    if over:
        return "problem", f"Past the threshold: {change}"
    if doubts:
        return "cannot-tell", f"Cannot tell: {doubts[0]}"
    return "ok", f"Within the threshold: {change}" if is_held else change[:1].upper() + change[1:]


def _in_a_sentence(name: str) -> str:
    return f"the {name[0].lower()}{name[1:]}"


def _doubt(report: Report) -> str | None:
    """Why its figures may be lower than the job's."""
    if report.run and report.run.exit_status != 0:
        return "did not run to its end"
    if isinstance(report, PlanReport):
        return f"is in doubt: {report.plan.doubts[0]}" if report.plan.doubts else None
    if report.failure and report.failure.kind == "device-oom" and report.failure.fatal:
        return "ran out of memory"
    return "is incomplete, as its own report explains" if report.verdict == "cannot-tell" else None


def _totals(report: Report) -> dict[tuple[str, Basis], int]:
    """Of the process or device that took the most."""
    sizes: dict[str, int | None] = {}
    if report.run:
        processes = report.run.processes
        sizes["Peak of GPU tensors"] = max((process.tensor_bytes or 0 for process in processes), default=0)
        sizes["Peak of RAM"] = max((process.resident_bytes or 0 for process in processes), default=0)
    elif report.peak:
        sizes["Peak of tensors"] = report.peak.tensor_bytes
    return {(name, peak_basis(report)): size for name, size in sizes.items() if size}


def _held(report: Report) -> Iterator[tuple[Site, int]]:
    parts: tuple[Part, ...] = report.run.growing if report.run else report.peak.parts if report.peak else ()
    yield from ((part.site, part.bytes) for part in parts if part.site)
    if report.peak and not report.run and not parts:  # stored before peaks had parts
        yield from ((line.site, line.bytes) for line in report.peak.by_line)


def _lines(before: Report, after: Report) -> tuple[Difference, ...]:
    """A line is known by its file's name and its text, so it is still itself after it, or the checkout, has moved."""
    sides = [list(_held(before)), list(_held(after))]
    has_text = all(site.code for side in sides for site, _ in side)
    sizes: list[dict[object, int]] = [{}, {}]
    sites: dict[object, Site] = {}
    for side, found in zip(sides, sizes, strict=True):
        for site, size in reversed(side):
            key = (short(site).removesuffix(str(site.line)), site.code if has_text else site.line)
            found[key], sites[key] = found.get(key, 0) + size, site
    lines = (
        Difference(short(site), peak_basis(after), sizes[0].get(key), sizes[1].get(key), site.code)
        for key, site in sites.items()
    )
    return tuple(sorted((line for line in lines if line.growth), key=lambda line: -abs(line.growth))[:_MOST_LINES])
