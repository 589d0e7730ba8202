"""The machine's RAM: what the dry run really took, and what the whole job would add to that."""

import re

from msgspec.structs import replace

from oomph.model.dry_run import DryRun, Record
from oomph.model.evidence import Evidence
from oomph.model.failure import Facts
from oomph.model.plan import Host
from oomph.model.site import stack_at
from oomph.model.symptom import Sign, Symptom
from oomph.model.units import format_bytes, parse_size
from oomph.sources.dry_run import SOURCE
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
    if record is None:
        return None
    ranks = _ranks_of(run, record)
    return replace(_host(record), ranks=len(ranks), all_ranks_bytes=sum(rank.total_bytes for rank in ranks))


def _ranks_of(run: DryRun, record: Record) -> list[Host]:
    """The processes that need their RAM at the same time."""
    if record.rank is None:
        return [_host(record)]
    # A program that a rank starts inherits its number, and counts only if it takes more.
    ranked = sorted((r for r in run.records if r.rank is not None), key=lambda r: _host(r).total_bytes)
    return list({r.rank: _host(r) for r in ranked}.values())


def ram_doubts(run: DryRun, ram: int | None) -> list[str]:
    buffers = [buffer for record in run.records for buffer in record.buffers if ram is not None]
    return [
        f"{buffer} holds all of its data in RAM, and the size of that is not known"
        + (f": it is at least {format_bytes(buffer.bytes)}" if buffer.bytes else "")
        for buffer in buffers
        if not buffer.is_whole
    ]


def ram_evidence(run: DryRun, ram: int | None) -> Evidence | None:
    """None unless the job needs more than `ram`."""
    record = _hungriest(run)
    if ram is None or record is None:
        return None
    ranks = sorted(_ranks_of(run, record), key=lambda rank: -rank.total_bytes)
    total = sum(rank.total_bytes for rank in ranks)
    if total <= ram:
        return None
    symptom = Symptom(
        Sign.RAM_EXCEEDED,
        f"the job needs at least {format_bytes(total)} of RAM, against {format_bytes(ram)}",
        facts=Facts(capacity_bytes=ram, needed_bytes=total),
        stack=stack_at(ranks[0].site),
    )
    return Evidence(SOURCE, job_of(run, record), (symptom,), ram=tuple(ranks))
