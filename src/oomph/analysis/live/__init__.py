"""A recording to a report. It is read into symptoms, which then meet the same rules as a log's."""

from collections.abc import Callable

from msgspec.structs import replace

from oomph import analysis
from oomph.analysis.case import Case
from oomph.analysis.live.changes import changes_made
from oomph.analysis.live.ending import kill_symptom, what_was_alive
from oomph.analysis.live.growth import growth_symptoms
from oomph.analysis.live.history import histories_of
from oomph.analysis.live.numbers import non_finite_symptom
from oomph.analysis.live.overview import limits_of, overview_of, saw_numbers
from oomph.model.events import Framework as Framework
from oomph.model.events import Raised
from oomph.model.evidence import Evidence
from oomph.model.job import Job as Job
from oomph.model.recording import ProcessStream as ProcessStream
from oomph.model.recording import Recording
from oomph.model.report import Finding, Report
from oomph.model.symptom import Progress, Sign, Symptom
from oomph.sources.live.job import job_of

_MOST_FINDINGS = 6
_GUESSED_FROM_TIMING = ("tensor-leak", "host-leak")


def report_on(recording: Recording, read_error: Callable[[str], Evidence], command: str) -> Report:
    """`read_error` reads an exception's text as a log."""
    faults = live_findings(recording)
    ending = _ending(recording, read_error)
    findings = [finding for _, finding in faults]
    if ending:
        # What was measured outranks what the error's text suggests.
        measured = {finding.slug for finding in findings}
        findings += [f for f in ending.findings if f.slug not in measured and f.slug not in _GUESSED_FROM_TIMING]
    doubts, notes = limits_of(recording)
    overview = overview_of(recording)
    if findings:
        verdict = "problem" if faults or not ending else ending.verdict
        summary = findings[0].headline
    elif doubts:
        verdict, summary = "cannot-tell", f"Cannot tell: {doubts.pop(0)}"
    else:
        absent = "No leak and no NaN" if saw_numbers(recording) else "No leak"
        verdict, summary = "ok", f"{absent} seen in {overview.steps:,} steps"
    failure = ending.failure if ending and ending.failure and (ending.failure.kind != "other" or not faults) else None
    return Report(
        command=command,
        verdict=verdict,
        summary=summary,
        failure=failure or next(filter(None, (analysis.failure_of(case) for case, _ in faults)), None),
        memory=ending.memory if ending else (),
        peak=next(filter(None, map(what_was_alive, recording.processes)), None),
        findings=tuple(findings),
        run=overview,
        notes=(*(f"Also, {doubt}" for doubt in doubts), *changes_made(recording), *notes),
        histories=histories_of(recording),
    )


def live_findings(recording: Recording) -> list[tuple[Case, Finding]]:
    """NaN first, then growth by its rate. A fault that several processes share is told once."""
    watched = [stream for stream in recording.processes if not stream.process.is_worker and stream.steps]
    symptoms = [
        (stream, symptom)
        for stream in recording.processes
        for symptom in (non_finite_symptom(stream, recording), *growth_symptoms(stream, recording))
        if symptom
    ]
    found: dict[object, tuple[Case, Finding]] = {}
    for stream, symptom in sorted(symptoms, key=lambda pair: _urgency(pair[1])):
        alike = tuple(other for seen, other in symptoms if seen is stream and other.sign is symptom.sign)
        case = Case(symptom, Evidence(stream.name, job_of(recording, stream), alike))
        finding = analysis.RULES[symptom.sign][1](case)[0]
        if len(watched) > 1 or stream.process.is_worker:
            finding = replace(finding, evidence=(*finding.evidence, f"These figures are from {stream.name}."))
        found.setdefault((finding.slug, finding.site), (case, finding))
    return list(found.values())[:_MOST_FINDINGS]


def _urgency(symptom: Symptom) -> tuple[float, ...]:
    growth = symptom.growth
    if growth is None:
        return (0, symptom.progress.number if symptom.progress else 0, not (symptom.origin and symptom.origin.is_exact))
    # Objects pile up behind a growing graph or a retraced function too, and are the lesser story.
    return (1, symptom.sign is Sign.OBJECTS_GROW, -growth.byte_rate, -growth.count_rate)


def _ending(recording: Recording, read_error: Callable[[str], Evidence]) -> Report | None:
    observations = []
    for stream in recording.processes:
        if raised := stream.last(Raised):
            read, job = read_error(raised.text), job_of(recording, stream)
            progress = Progress("step", raised.step) if raised.step else None
            symptoms = tuple(replace(s, progress=progress, survived=False) for s in read.symptoms)
            job = replace(read.job, command=job.command) if read.job.framework else job
            observations.append(Evidence(stream.name, job, symptoms))
    killed = kill_symptom(recording, max((stream.steps for stream in recording.processes), default=0))
    if killed:
        observations.append(Evidence("the job", job_of(recording, None), (killed,)))
    report = analysis.explain(observations)
    return report if report.failure else None
