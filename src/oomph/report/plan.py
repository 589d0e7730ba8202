"""The sections of a plan: the verdict before the findings, and after them the peak and what was seen."""

import re
from collections.abc import Iterator
from functools import partial

from oomph.model.plan import CutLoop, Host, Plan, PlanReport
from oomph.model.report import Peak
from oomph.model.units import GIB, format_bytes, format_shape
from oomph.model.words import listed
from oomph.report.outline import Item, Section, over_time

_BRIEF, _ERROR_LINES = 3, 12
_RAM_WORTH_SAYING = 4 * GIB


def opening(report: PlanReport, verbose: bool) -> Iterator[Section]:
    plan, most = report.plan, None if verbose else _BRIEF
    yield Section("title", "", (Item(report.summary, "simulated"),))
    remarks = [f"Also, {doubt}." for doubt in plan.doubts if doubt not in report.summary][:most]
    remarks += [report.failure.message] if report.failure and report.failure.message not in report.summary else []
    remarks += [f"It fits these common cards: {', '.join(plan.fits_on)}."] if plan.fits_on else []
    yield Section("prose", "", tuple(map(Item, remarks)))
    if plan.error:
        yield own_error(plan.error, plan.is_guards_error, bool(report.peak), verbose)


def own_error(error: str, is_guards: bool, has_tensors: bool, verbose: bool) -> Section:
    lines = error.splitlines()
    shown = "\n".join(lines if verbose else lines[-_ERROR_LINES:])
    if is_guards:
        return Section("prose", "Where the write guard stopped the job", (Item("It ended like this.", code=shown),))
    if "No module named" in "".join(lines[-1:]):
        remark = "Is the environment that you train in active? The job runs in its own Python, not in oomph's."
    elif re.search(r"on the same device|device type tensor", "".join(lines[-1:])):
        remark = "It would fail like this on a real GPU. Move the model and each of its inputs to the one device."
    elif has_tensors:
        remark = "A made-up value may be to blame, if it runs without oomph."
    else:
        remark = "Nothing was on the device yet. See whether the command runs without oomph."
    return Section("prose", "The job's own error", (Item(remark, code=shown),))


def closing(report: PlanReport, verbose: bool) -> Iterator[Section]:
    if report.peak:
        yield from _peak(report, report.peak, verbose)
    yield _coverage(report.plan, verbose)


def _peak(report: PlanReport, peak: Peak, verbose: bool) -> Iterator[Section]:
    plan, most = report.plan, None if verbose else _BRIEF
    yield Section("pairs", "The peak" + (", as far as the job got" if plan.error else ""), tuple(_totals(peak)))
    yield by_role(peak)
    yield over_time(report, verbose)
    yield by_line(peak, verbose)
    yield Section("pairs", "By module", tuple(Item(format_bytes(x.bytes), x.module) for x in peak.by_module[:most]))
    yield Section("pairs", "The largest tensors", tuple(_largest(peak))[:most])
    if plan.host and (verbose or plan.host.total_bytes > _RAM_WORTH_SAYING):
        yield Section("pairs", "The machine's RAM", tuple(_ram(plan.host)))
    if len(plan.devices) > 1:
        yield Section("pairs", "Each GPU", tuple(_devices(plan)))


def by_role(peak: Peak) -> Section:
    roles = [(role, size) for role, size in peak.by_role.items() if size]
    shares = tuple(Item(format_bytes(size), role.capitalize(), share=size / peak.tensor_bytes) for role, size in roles)
    return Section("shares", "By role", shares, is_charted=True)


def by_line(peak: Peak, verbose: bool) -> Section:
    lines = peak.by_line[: None if verbose else _BRIEF]
    return Section("pairs", "By line", tuple(Item(format_bytes(x.bytes), f"{x.file}:{x.line}") for x in lines))


def _totals(peak: Peak) -> Iterator[Item]:
    yield Item(format_bytes(peak.tensor_bytes), "Tensors")
    if peak.total_bytes != peak.tensor_bytes:  # on a GPU
        yield Item(format_bytes(peak.reserved_bytes or 0), "Reserved")
        yield Item(f"{format_bytes(peak.total_bytes or 0)}, with the CUDA context", "In all")
    if peak.low_bytes != peak.high_bytes:
        yield Item(f"{format_bytes(peak.low_bytes or 0)} to {format_bytes(peak.high_bytes or 0)}", "Range")


def _ram(host: Host) -> Iterator[Item]:
    where = f", rising the most at {host.site}" if host.site else ""
    yield Item(f"{format_bytes(host.resident_bytes)} for the framework and the data{where}", "Measured")
    if host.tensor_bytes:
        yield Item(f"{format_bytes(host.tensor_bytes)} more, at most, in tensors", "Simulated")
    for buffer in host.buffers:
        if buffer.bytes * 100 > host.total_bytes:
            yield Item(f"{'' if buffer.is_whole else 'at least '}{format_bytes(buffer.bytes)} for {buffer}", "Inferred")


def _largest(peak: Peak) -> Iterator[Item]:
    for tensor in peak.largest:
        where = f" at {tensor.site}" if tensor.site else ""
        label = format_bytes(tensor.bytes) + (f" x {tensor.count}" if tensor.count > 1 else "")
        yield Item(f"{format_shape(tensor.shape)} {tensor.dtype}, {tensor.role}, from {tensor.operation}{where}", label)


def _devices(plan: Plan) -> Iterator[Item]:
    for found in plan.devices:
        yield Item(
            f"{format_bytes(found.tensor_bytes)} of tensors, {format_bytes(found.total_bytes)} in all", found.name
        )


def _coverage(plan: Plan, verbose: bool) -> Section:
    some = partial(listed, most=None if verbose else _BRIEF, more="more (-v)")
    unreached = sorted(plan.unreached, key=lambda lines: not lines.may_run)
    rows = {
        "Phases": ", ".join(f"{found.phase} {format_bytes(found.tensor_bytes)}" for found in plan.phases),
        "Steps": f"{plan.steps_run:,}" + (f", standing for {plan.steps:,}" * (plan.steps > plan.steps_run))
        if plan.steps_run
        else "",
        "Loops cut": some([_cut(loop) for loop in plan.cut_loops]),
        "Never reached": some([f"{u.file}:{u.line}" + f"-{u.last_line}" * (u.last_line > u.line) for u in unreached]),
        "Made up": some(
            [f"{m.what if m.steers != 'shape' else f'the size from {m.what}'} at {m.site}" for m in plan.made_up]
        ),
    }
    return Section("pairs", "What the dry run saw", tuple(Item(text, label) for label, text in rows.items() if text))


def _cut(loop: CutLoop) -> str:
    length = f" ({loop.turns_run:,} of {loop.turns:,})" if loop.turns_run and loop.turns else ""
    return f"{loop.site or 'in a library'}{length}"
