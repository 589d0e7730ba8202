"""Observations to findings, by arithmetic."""

from collections.abc import Callable, Sequence

from oomph.analysis import device, graphs, host, leaks, libraries, numerics, occupants, unrelated
from oomph.analysis.case import Case
from oomph.analysis.ledger import memory_shares
from oomph.analysis.triage import is_fatal, rank_symptoms
from oomph.catalog.lookalikes import LOOKALIKES, UNDECIDED
from oomph.model.evidence import Evidence
from oomph.model.failure import Failure, Kind
from oomph.model.report import Finding, Report, Verdict
from oomph.model.symptom import Sign

_Rule = Callable[[Case], list[Finding]]

_FAMILIES: tuple[tuple[Kind, _Rule, tuple[Sign, ...]], ...] = (
    ("device-oom", device.diagnose, (Sign.ALLOCATION_FAILED, Sign.DRIVER_REFUSED, Sign.COPY_FAILED)),
    ("device-oom", occupants.pool_refused, (Sign.POOL_REFUSED,)),
    ("device-oom", libraries.diagnose, (Sign.LIBRARY_ALLOCATION_FAILED, Sign.LIBRARY_START_FAILED)),
    ("host-oom", host.refused, (Sign.HOST_ALLOCATION_FAILED, Sign.PINNING_FAILED, Sign.COMMIT_LIMIT)),
    ("host-oom", host.killed, (Sign.OOM_KILLED, Sign.LIMIT_KILLED, Sign.KILLED)),
    ("shared-memory", host.shared_memory, (Sign.SHARED_MEMORY_FULL, Sign.BUS_ERROR)),
    ("graph-limit", graphs.too_large, (Sign.GRAPH_TOO_LARGE, Sign.CONSTANT_TOO_LARGE, Sign.LARGE_CONSTANTS)),
    ("graph-limit", graphs.growing, (Sign.GRAPH_GROWS, Sign.CONSTANT_EMBEDDED)),
    ("host-oom", leaks.diagnose, leaks.SIGNS),
    ("retracing", graphs.retracing, (Sign.RETRACED,)),
    ("non-finite", numerics.diagnose, numerics.SIGNS),
    ("other", unrelated.diagnose, (*LOOKALIKES, *UNDECIDED)),
)
RULES = {sign: (kind, rule) for kind, rule, signs in _FAMILIES for sign in signs}

_NOTHING_FOUND = (
    "Cannot tell: this holds no memory, graph or NaN failure that oomph knows. If the job did fail, its error "
    "may have gone to the other output stream; read both with: python train.py 2>&1 | oomph explain"
)


def explain(observations: Sequence[Evidence]) -> Report:
    """The root failure among one job's processes, and its causes."""
    notes = [note for observation in observations for note in observation.notes]
    ranked = rank_symptoms(observations)
    if not ranked:
        return Report(command="explain", verdict="cannot-tell", summary=_NOTHING_FOUND, notes=tuple(notes))
    observation, symptom = ranked[0]
    case = Case(symptom, observation)
    kind, rule = RULES[symptom.sign]
    findings = rule(case)
    failure = failure_of(case)
    assert failure
    if len(observations) > 1:
        alike = {other.source for other, found in ranked if found.sign is symptom.sign}
        notes.append(f"This is from {observation.source}. {len(alike)} of the {len(observations)} logs show it.")
    mentioned = {kind, "other"}
    for other, found in ranked:
        other_kind = RULES[found.sign][0]
        is_a_consequence = found.sign in (
            Sign.KILLED,
            Sign.LIBRARY_START_FAILED,
            Sign.LIBRARY_ALLOCATION_FAILED,
        )
        if other_kind not in mentioned and not is_a_consequence and (kind != "other" or not is_fatal(found)):
            mentioned.add(other_kind)
            notes.append(f"{other.source} also shows: {found.message}")
    return Report(
        command="explain",
        verdict=_verdict(failure, symptom.sign),
        summary=findings[0].headline,
        failure=failure,
        memory=memory_shares(case) if kind == "device-oom" else (),
        findings=tuple(findings),
        notes=tuple(notes),
    )


def failure_of(case: Case) -> Failure | None:
    """None for growth, which has not made anything fail yet."""
    symptom = case.symptom
    if symptom.growth and symptom.sign is not Sign.RETRACED:
        return None
    return Failure(
        kind=RULES[symptom.sign][0],
        fatal=is_fatal(symptom),
        facts=symptom.facts,
        message=symptom.message,
        framework=case.job.framework,
        device=symptom.device,
        operation=symptom.operation.label if symptom.operation else None,
        role=case.role,
        phase=case.phase,
        source=case.source,
    )


def _verdict(failure: Failure, sign: Sign) -> Verdict:
    if sign in UNDECIDED:
        return "cannot-tell"
    return "ok" if failure.kind == "other" and not failure.fatal else "problem"
