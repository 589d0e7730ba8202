"""What can end a job although its tensors fit the card: the machine's RAM, and the size of a graph."""

from msgspec.structs import replace

from oomph.analysis.graphs import GRAPH_LIMIT, grown_by
from oomph.analysis.plan.case import case_at
from oomph.analysis.plan.doubts import at
from oomph.analysis.plan.ram import ram_doubts, ram_limit
from oomph.model.dry_run import DryRun, GraphGrowth, Record
from oomph.model.failure import Facts, Failure
from oomph.model.plan import PlanReport
from oomph.model.report import Finding
from oomph.sources.dry_run.job import job_of


def with_other_limits(report: PlanReport, run: DryRun, ram: int | None) -> PlanReport:
    """Whichever the job meets first is its failure."""
    runs_out_at = report.plan.runs_out_at_step or (0 if report.failure else None)
    met = list(filter(None, (ram_limit(run, ram), *(_graph(run, record, runs_out_at) for record in run.records))))
    plan = replace(report.plan, saving_fails_at_step=next(filter(None, map(_saving_fails_at, run.records)), None))
    report = replace(report, plan=plan, findings=(*(finding for _, finding in met), *report.findings))
    failure = next((failure for failure, _ in met if failure.fatal), None)
    if failure is None:
        return _with_doubts(report, ram_doubts(run, ram))
    return replace(report, verdict="does-not-fit", failure=failure, summary=f"Does not fit: {failure.message}")


def _with_doubts(report: PlanReport, doubts: list[str]) -> PlanReport:
    report = replace(report, plan=replace(report.plan, doubts=(*report.plan.doubts, *doubts)))
    if doubts and report.verdict == "fits":
        return replace(report, verdict="cannot-tell", summary=f"Cannot tell: {doubts[0]}")
    return report


def _full_at(growth: GraphGrowth) -> int:
    return (GRAPH_LIMIT - growth.first_bytes) // growth.bytes + 1


def _reaches(record: Record, step: int) -> bool:
    return step <= record.steps or any(cut.is_training and cut.length is None for cut in record.cuts)


def _saving_fails_at(record: Record) -> int | None:
    growth = record.graph_growth
    if growth is None or growth.saved_at is None:
        return None
    period = growth.saved_every or 1
    step = -(-_full_at(growth) // period) * period
    return step if _reaches(record, step) else None


def _graph(run: DryRun, record: Record, runs_out_at: int | None) -> tuple[Failure, Finding] | None:
    growth = record.graph_growth
    if growth is None:
        return None
    case = case_at(growth.site, job_of(run, record))
    full, failing = _full_at(growth), _saving_fails_at(record)
    step, fails = failing or full, failing is not None
    when = f"{'at' if growth.saved_every else 'after'} step {step:,}"
    evidence = [
        f"A GraphDef cannot pass 2 GB, which this one would at step {full:,}.",
        f"Saving{at(growth.saved_at)} writes the graph out, so it fails {when}." if fails else None,
        f"The constants also stay on the device, which is full near step {runs_out_at:,}." if runs_out_at else None,
        None if _reaches(record, full) else f"The job ends first, after {record.steps:,} steps, but slows as it goes.",
    ]
    finding = grown_by(case, growth.operations, growth.bytes, evidence, "simulated")
    is_fatal = fails and (runs_out_at is None or step < runs_out_at)
    message = f"the graph outgrows its 2 GB limit, and saving fails {when}"
    facts = Facts(capacity_bytes=GRAPH_LIMIT, requested_bytes=growth.first_bytes + step * growth.bytes)
    return Failure("graph-limit", is_fatal, facts, message, "tensorflow", phase="saving"), finding
