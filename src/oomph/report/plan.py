"""The sections of a plan: the verdict before the findings, and after them the peak and what was seen."""

import re
from collections.abc import Iterator

from oomph.model.plan import CutLoop, Host, Lines, MadeUp, Plan, PlanReport
from oomph.model.report import Peak
from oomph.model.site import Site
from oomph.model.units import GIB, format_bytes, format_shape
from oomph.model.words import counted, listed
from oomph.report import time
from oomph.report.measured import over_time
from oomph.report.sections import Item, Section

_BRIEF, _BRIEF_DOUBTS, _ERROR_LINES = 3, 6, 12
_RAM_WORTH_SAYING = 4 * GIB


def opening(report: PlanReport, verbose: bool) -> Iterator[Section]:
    plan = report.plan
    yield Section("title", "", (Item(report.summary, "simulated"),))
    remarks = [f"Also, {doubt}." for doubt in plan.doubts if doubt not in report.summary]
    if not verbose and remarks[_BRIEF_DOUBTS:]:
        remarks[_BRIEF_DOUBTS:] = [f"-v has {counted(len(remarks) - _BRIEF_DOUBTS, 'more doubt')}."]
    if report.failure and report.failure.message not in report.summary:
        remarks.append(report.failure.message)
    if plan.fits_on and not plan.cards:
        remarks.append(f"It fits these common cards: {', '.join(plan.fits_on)}.")
    yield Section("prose", "", tuple(map(Item, remarks)), continues=True)
    yield time.cards(report)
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
    """The short form has room for the peak's tables only where there is no cause and no error to show."""
    plan, peak = report.plan, report.peak
    if peak and (verbose or _has_room(report)):
        heading = "The peak, as far as the job got" if plan.error else "The peak"
        yield Section("pairs", f"{heading} (simulated)", tuple(_totals(peak)))
        yield by_role(peak)
        yield by_line(peak, verbose)
    if peak and verbose:
        yield over_time(report, verbose)
        yield Section("pairs", "By module", tuple(Item(format_bytes(x.bytes), x.module) for x in peak.by_module))
        yield Section("pairs", "The largest tensors", tuple(_largest(peak)))
        yield Section("pairs", "The machine's RAM", tuple(_ram(plan.host)) if plan.host else ())
        yield Section("pairs", "Each GPU", tuple(_devices(plan)) if len(plan.devices) > 1 else ())
    if verbose:
        yield from time.in_full(report)
        yield _coverage(plan)


def _has_room(report: PlanReport) -> bool:
    return not (report.findings or report.plan.error or report.plan.doubts)


def in_passing(report: PlanReport) -> Iterator[Item]:
    plan, peak = report.plan, report.peak
    if peak and not _has_room(report):
        text = f"{format_bytes(peak.tensor_bytes)} of tensors"
        if peak.low_bytes != peak.high_bytes:
            text += f", and {format_bytes(peak.low_bytes or 0)} to {format_bytes(peak.high_bytes or 0)} in all"
        if plan.error:
            text += ", as far as the job got"
        yield Item(f"{text} (simulated)", "Peak")
    if len(plan.devices) > 1:
        sizes = (f"{device.name} {format_bytes(device.total_bytes)}" for device in plan.devices)
        yield Item(f"{listed(sizes, _BRIEF + 1)} (simulated)", "GPUs")
    if plan.host and plan.host.total_bytes > _RAM_WORTH_SAYING:
        yield Item("; ".join(f"{item.text} ({item.label.lower()})" for item in _ram(plan.host)), "RAM")
    yield from time.in_brief(report)
    if plan.steps_run and not report.findings:
        yield Item(_steps(plan), "Steps")


def by_role(peak: Peak) -> Section:
    roles = [(role, size) for role, size in peak.by_role.items() if size]
    shares = tuple(Item(format_bytes(size), role.capitalize(), share=size / peak.tensor_bytes) for role, size in roles)
    return Section("shares", "By role", shares, is_charted=True)


def by_line(peak: Peak, verbose: bool) -> Section:
    lines = peak.by_line[: None if verbose else _BRIEF]
    return Section("pairs", "By line", tuple(Item(format_bytes(x.bytes), str(x.site)) for x in lines))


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
    if host.ranks > 1:
        yield Item(format_bytes(host.all_ranks_bytes), f"All {host.ranks} ranks")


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


def _steps(plan: Plan) -> str:
    return f"{plan.steps_run:,}, standing for {plan.steps:,}" if plan.steps > plan.steps_run else f"{plan.steps_run:,}"


def _coverage(plan: Plan) -> Section:
    unreached = sorted(plan.unreached, key=lambda lines: not lines.may_run)
    rows = {
        "Phases": ", ".join(f"{found.phase} {format_bytes(found.tensor_bytes)}" for found in plan.phases),
        "Steps": _steps(plan) if plan.steps_run else "",
        "Loops cut": ", ".join(map(_cut, plan.cut_loops)),
        "Never reached": ", ".join(map(_range, unreached)),
        "Made up": ", ".join(map(_made_up, plan.made_up)),
    }
    return Section("pairs", "What the dry run saw", tuple(Item(text, label) for label, text in rows.items() if text))


def _range(lines: Lines) -> str:
    first = str(Site(lines.file, lines.line, cell=lines.cell))
    return f"{first}-{lines.last_line}" if lines.last_line > lines.line else first


def _made_up(value: MadeUp) -> str:
    what = f"the size from {value.what}" if value.steers == "shape" else value.what
    return f"{what} at {value.site}"


def _cut(loop: CutLoop) -> str:
    length = f" ({loop.turns_run:,} of {loop.turns:,})" if loop.turns_run and loop.turns else ""
    return f"{loop.site or 'in a library'}{length}"
