"""The machine's RAM: what the dry run really took, and what the whole job would add to that."""

import re

from oomph.analysis import cures, dead_ends
from oomph.analysis.plan.case import case_at
from oomph.analysis.plan.doubts import at
from oomph.model.dry_run import DryRun, HostBuffer, Record
from oomph.model.failure import Facts, Failure
from oomph.model.plan import Host
from oomph.model.report import Finding
from oomph.model.units import format_bytes, parse_size
from oomph.sources.dry_run.job import job_of

_REFUSED_ARRAY = re.compile(r"Unable to allocate ([\d.]+ [KMGTPE]iB) for an array")


def _host(record: Record) -> Host:
    refused = _REFUSED_ARRAY.search(record.error.message) if record.error else None
    unreal = record.host_tensor_bytes + (parse_size(refused[1]) if refused else 0)
    site = record.error.site if record.error and refused else record.resident_site
    buffers = tuple(sorted(record.buffers, key=lambda buffer: -buffer.bytes))
    # The most that it took may have been earlier, while it loaded, and the buffers come only on top of what it kept.
    resident, buffered = record.resident_bytes or 0, record.beside_buffers_bytes + sum(b.bytes for b in buffers)
    return Host(resident, unreal, max(resident, buffered) + unreal, site, buffers)


def _hungriest(run: DryRun) -> Record | None:
    measured = (record for record in run.records if record.resident_bytes is not None)
    return max(measured, key=lambda record: _host(record).total_bytes, default=None)


def host_of(run: DryRun) -> Host | None:
    record = _hungriest(run)
    return _host(record) if record else None


def _ranks_of(run: DryRun, record: Record) -> list[Host]:
    """The processes that need their RAM at the same time."""
    return [_host(record)] if record.rank is None else [_host(r) for r in run.records if r.rank is not None]


def ram_doubts(run: DryRun, ram: int | None) -> list[str]:
    buffers = [buffer for record in run.records for buffer in record.buffers if ram is not None]
    return [
        f"{buffer} holds all of its data in RAM, and the size of that is not known"
        + (f": it is at least {format_bytes(buffer.bytes)}" if buffer.bytes else "")
        for buffer in buffers
        if not buffer.is_whole
    ]


def ram_limit(run: DryRun, ram: int | None) -> tuple[Failure, Finding] | None:
    record = _hungriest(run)
    if ram is None or record is None:
        return None
    host, ranks = _host(record), _ranks_of(run, record)
    total = sum(rank.total_bytes for rank in ranks)
    if total <= ram:
        return None
    large = [buffer for buffer in host.buffers if buffer.bytes * 20 > host.total_bytes]
    is_buffered = bool(large) and (host.resident_bytes + host.tensor_bytes) * len(ranks) <= ram
    case = case_at(large[0].site if is_buffered else host.site, job_of(run, record))
    measured = [
        f"The dry run really took {format_bytes(host.resident_bytes)}, for the framework and the data."
        + (f" It rose the most{at(host.site)}." if host.site and not is_buffered else ""),
        f"Arrays that it did not really make come to {format_bytes(host.tensor_bytes)} more (simulated)."
        if host.tensor_bytes
        else None,
        f"Each of the {len(ranks)} ranks has its own." if len(ranks) > 1 else None,
    ]
    arithmetic = list(map(_arithmetic, large))
    *for_data, more_ram = cures.for_ram(case, is_setup=False, counts_workers=False)
    for_buffers = cures.for_buffers(case, [buffer.kind for buffer in large])
    finding = case.finding(
        "host-memory",
        "firm",
        f"The machine's RAM cannot hold {large[0]}" if is_buffered else "The job needs more RAM than the machine has",
        [*arithmetic, *measured] if is_buffered else [*measured, *arithmetic],
        [*([] if is_buffered else for_data), *for_buffers, more_ram],
        dead_ends.of_ram(),
        basis="inferred" if is_buffered else "measured",
    )
    message = f"the job needs at least {format_bytes(total)} of RAM, against {format_bytes(ram)}"
    return Failure("host-oom", True, Facts(capacity_bytes=ram, needed_bytes=total), message), finding


def _arithmetic(buffer: HostBuffer) -> str:
    items = f"{'' if buffer.is_whole else 'at least '}{buffer.items:,} elements of {format_bytes(buffer.item_bytes)}"
    return f"When it is full, {buffer} holds {items}: {format_bytes(buffer.bytes)}."
