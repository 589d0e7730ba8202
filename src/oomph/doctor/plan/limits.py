"""What can end a job although its tensors fit the card: the machine's RAM, and the size of a graph."""

from msgspec.structs import replace

from oomph.causes import failure_of
from oomph.causes.graph_growth import GRAPH_LIMIT, saving_fails_at
from oomph.clues.case import Case
from oomph.doctor.advice import advised, edits_for
from oomph.model.dry_run import DryRun
from oomph.model.evidence import Evidence
from oomph.model.failure import Facts, Failure
from oomph.model.plan import PlanReport
from oomph.model.proposal import Proposal
from oomph.sources.dry_run import graph_evidence
from oomph.sources.dry_run.ram import ram_doubts, ram_evidence


def with_other_limits(report: PlanReport, run: DryRun, ram: int | None) -> PlanReport:
    """Whichever the job meets first is its failure."""
    runs_out_at = report.plan.runs_out_at_step or (0 if report.failure else None)
    in_ram = _cases(ram_evidence(run, ram))
    in_graphs = _cases(*(graph_evidence(run, record, runs_out_at) for record in run.records))
    saves = (saving_fails_at(case.symptom.growth) for case in in_graphs if case.symptom.growth)
    report = replace(
        report,
        plan=replace(report.plan, saving_fails_at_step=next(filter(None, saves), None)),
        findings=(*(advised(case)[0] for case in (*in_ram, *in_graphs)), *report.findings),
    )
    failure = next(filter(None, (*map(failure_of, in_ram), *map(_failed_save, in_graphs))), None)
    if failure is None:
        return _with_doubts(report, ram_doubts(run, ram))
    return replace(report, verdict="does-not-fit", failure=failure, summary=f"Does not fit: {failure.message}")


def graph_repair(run: DryRun) -> Proposal | None:
    """The edit that stops a graph from growing, if the job has such a graph and its source allows one."""
    for case in _cases(*(graph_evidence(run, record, None) for record in run.records)):
        if repair := next(iter(edits_for(case)), None):
            return repair
    return None


def _cases(*all_evidence: Evidence | None) -> list[Case]:
    return [Case(evidence.symptoms[0], evidence) for evidence in all_evidence if evidence]


def _with_doubts(report: PlanReport, doubts: list[str]) -> PlanReport:
    report = replace(report, plan=replace(report.plan, doubts=(*report.plan.doubts, *doubts)))
    if doubts and report.verdict == "fits":
        return replace(report, verdict="cannot-tell", summary=f"Cannot tell: {doubts[0]}")
    return report


def _failed_save(case: Case) -> Failure | None:
    """Unless the device is full before then."""
    growth = case.symptom.growth
    step = saving_fails_at(growth) if growth else None
    if growth is None or step is None or (growth.runs_out_at is not None and growth.runs_out_at <= step):
        return None
    when = "at" if growth.saved_every else "after"
    message = f"the graph outgrows its 2 GB limit, and saving fails {when} step {step:,}"
    facts = Facts(capacity_bytes=GRAPH_LIMIT, requested_bytes=int(growth.bytes + step * growth.byte_rate))
    return Failure("graph-limit", True, facts, message, "tensorflow", phase="saving")
