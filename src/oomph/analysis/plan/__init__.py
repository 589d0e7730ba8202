"""A dry run to a report."""

from oomph.analysis.plan.causes import findings_of
from oomph.analysis.plan.doubts import assumed_in, at, doubts_of, failed_in, notes_of
from oomph.analysis.plan.fit import Fit
from oomph.analysis.plan.history import histories_of
from oomph.analysis.plan.limits import with_other_limits
from oomph.analysis.plan.peak import peak_of
from oomph.analysis.plan.ram import host_of
from oomph.analysis.plan.timeline import Timeline
from oomph.model.device import Device
from oomph.model.dry_run import DryRun
from oomph.model.failure import Facts, Failure
from oomph.model.plan import CutLoop, DeviceFigures, Lines, MadeUp, PhasePeak, Plan, PlanReport
from oomph.model.report import Verdict
from oomph.model.units import format_bytes
from oomph.sources.dry_run.job import job_of

_SEVERITY = {"fits": 0, "cannot-tell": 1, "does-not-fit": 2}
_STEERS = {"branch": "branch", "aside": "branch", "number": "number", "shape": "shape"}
_OUTPUT_LINES = 15
_DURING = {
    "setup": "while setting up",
    "input": "between steps",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the optimizer's step",
    "evaluation": "in evaluation",
    "saving": "while saving",
}


def report_on(run: DryRun, cards: tuple[Device, ...], on_cpu: bool, ram: int | None = None) -> PlanReport:
    """With several cards, smallest first, it is judged on the first that it fits, or else on the last."""
    timelines = [
        Timeline(record, device, is_gpu=not on_cpu)
        for record in run.records
        for device in sorted({block.device for block in record.blocks})
    ]
    most = max((timeline.peak for timeline in timelines), default=0)
    judged = [
        (card, [Fit(timeline, card) for timeline in timelines])
        for card in cards
        if card.memory_bytes >= most or card is cards[-1]
    ]
    fitting = [(card, fits) for card, fits in judged if all(fit.verdict == "fits" for fit in fits)]
    card, fits = fitting[0] if fitting else judged[-1]
    doubts = doubts_of(run, fits)
    notes = (*notes_of(run), *run.notes)
    if not fits:
        plan = Plan(
            run.command,
            card,
            doubts=tuple(doubts),
            error=_error(run),
            is_guards_error=bool(run.guard_stopped),
            host=host_of(run),
        )
        summary = f"Cannot tell: {doubts[0]}"
        report = PlanReport(command="plan", verdict="cannot-tell", summary=summary, notes=notes, plan=plan)
        return with_other_limits(report, run, ram)

    fit = max(fits, key=lambda fit: (_SEVERITY[fit.verdict], fit.total))
    is_least = fit.verdict == "does-not-fit" and fit.rests_on_a_bound
    if is_least:  # what is certain is too much already, and says why
        fit = Fit(fit.timeline.certain, card)
    record = fit.timeline.record
    verdict: Verdict = "cannot-tell" if doubts and fit.verdict == "fits" else fit.verdict
    if assumed := assumed_in(fit):
        verdict, doubts = "cannot-tell", [assumed, *doubts]
    phases = fit.timeline.phases.items()
    report = PlanReport(
        command="plan",
        verdict=verdict,
        summary=_summary(verdict, fit, card, doubts, is_least),
        failure=_failure(fit, run) if verdict == "does-not-fit" else None,
        peak=peak_of(fit),
        findings=tuple(findings_of(fit, run)),
        notes=notes,
        histories=histories_of(fits, fit),
        plan=Plan(
            command=run.command,
            device=card,
            steps_run=record.steps_run,
            steps=record.steps,
            runs_out_at_step=fit.runs_out_at_step,
            doubts=tuple(doubts),
            phases=tuple(PhasePeak(phase, size, mark.site) for phase, (size, mark) in phases),
            devices=tuple(map(_figures, fits)),
            cut_loops=tuple(dict.fromkeys(CutLoop(cut.site, cut.turns, cut.length) for cut in record.cuts)),
            unreached=tuple(Lines(u.site.file, u.site.line, u.last_line, u.is_doubtful) for u in record.unreached),
            made_up=tuple(
                dict.fromkeys(MadeUp(_STEERS[n.kind], n.text, n.site) for n in record.notes if n.kind in _STEERS)
            ),
            fits_on=tuple(card.name for card, _ in fitting) if len(cards) > 1 and verdict == "fits" else (),
            error=_error(run),
            is_guards_error=bool(run.guard_stopped),
            host=host_of(run),
            framework=record.framework,
        ),
    )
    return with_other_limits(report, run, ram)


def _figures(fit: Fit) -> DeviceFigures:
    timeline = fit.timeline
    return DeviceFigures(
        timeline.record.rank, timeline.device, fit.verdict, timeline.peak, fit.reserved, fit.total, fit.low, fit.high
    )


def _summary(verdict: Verdict, fit: Fit, card: Device, doubts: list[str], is_least: bool) -> str:
    size = format_bytes(card.memory_bytes)
    target = f"the {size} of {card.name}" if card.source else size
    record = fit.timeline.record
    is_capped = fit.allowed < fit.memory - fit.context and record.fraction_site is not None
    outside = fit.context if is_capped else 0  # a cap is on the allocator alone
    if is_capped:
        target = f"its own cap of {format_bytes(fit.allowed)} ({record.fraction_site}), out of {target}"
    elif fit.timeline.is_bfc and fit.is_gpu:
        target += f", where the allocator can have {format_bytes(max(fit.room, 0))}"
    need = f"{format_bytes(fit.total - outside)} {_DURING[fit.timeline.mark.phase]}"
    if verdict == "fits" and record.catching and record.catching.attempts:
        return f"Fits: the job runs out of memory, lowers its own needs, and then peaks at {need}, within {target}"
    if verdict == "fits":
        return f"Fits: the job peaks at {need}, within {target}"
    if verdict == "does-not-fit":
        return f"Does not fit: the job needs {'at least ' * (is_least or bool(doubts))}{need}, against {target}"
    if doubts:
        return f"Cannot tell: {doubts[0]}"
    between = f"between {format_bytes(max(fit.low - outside, 0))} and {format_bytes(fit.high - outside)}"
    if fit.rests_on_a_bound:
        first = next(note for note in record.notes if note.kind == "shape")
        between += f", as the values{at(first.site)} decide"
    return f"Cannot tell: the job needs {between}, against {target}"


def _failure(fit: Fit, run: DryRun) -> Failure:
    shortage = fit.shortage
    assert shortage
    origin, mark = shortage.origin, shortage.mark
    step = fit.runs_out_at_step
    when = (
        f"near step {step:,}"
        if step
        else f"{_DURING[mark.phase]}, after {mark.step:,} steps"
        if mark.step
        else _DURING[mark.phase]
    )
    facts = Facts(
        requested_bytes=None if step else shortage.requested,
        capacity_bytes=fit.memory,
        in_use_bytes=None if step else shortage.allocated,
        reserved_bytes=None if step else shortage.reserved,
        shape=origin.shape or None,
        dtype=origin.dtype or None,
        allowed_bytes=fit.allowed if fit.allowed < fit.memory else None,
    )
    return Failure(
        kind="device-oom" if fit.is_gpu else "host-oom",
        fatal=True,
        facts=facts,
        message=f"It would first run out {when}{',' * bool(origin.site)}{at(origin.site)}.",
        framework=job_of(run, fit.timeline.record).framework,
        operation=origin.operation,
        phase=mark.phase,
    )


def _error(run: DryRun) -> str | None:
    record = failed_in(run)
    if record and record.error:
        return record.error.text
    is_explained = any(note.kind == "refusal" for found in run.records for note in found.notes)
    return "\n".join(run.output.splitlines()[-_OUTPUT_LINES:]) or None if run.status and not is_explained else None
