"""The trials as a report."""

from msgspec.structs import replace

from oomph.model.fit import Change, FitReport, Knob, Option, Search
from oomph.model.report import Verdict
from oomph.model.units import format_bytes
from oomph.search.ideas import HARM
from oomph.search.lab import Lab


def answer(lab: Lab, knobs: tuple[Knob, ...], smallest_card: str | None, notes: tuple[str, ...] = ()) -> FitReport:
    job, plan = lab.job, lab.job.report
    options = sorted(lab.options, key=_rank)
    ready = next((option for option in options if _is_a_command(option) and option.command), None)
    change = Change(ready.command, ready.results, ready.verified) if ready and ready.command else None
    floor = min((trial.peak for trial in lab.trials if trial.peak), key=lambda peak: peak.total_bytes, default=None)
    verdict: Verdict
    if job.has_room or not floor or (job.verdict == "does-not-fit" and not options and not lab.trials[1:]):
        verdict, summary = plan.verdict, plan.summary
        change = Change(lab.command, "same", True) if verdict == "fits" else None
    elif options and options[0].verified:
        verdict, summary = "fits", f"It fits with {'a change' if change and change.verified else 'an edit'}"
    else:
        is_sure = all(trial.verdict == "does-not-fit" for trial in lab.trials if trial.peak)
        verdict = "does-not-fit" if is_sure else "cannot-tell"
        summary = (
            "Does not fit, with any change that was run"
            if is_sure
            else "Cannot tell: no change that was run was shown to fit"
        )
        summary += f". The least that it needed was {format_bytes(floor.total_bytes)}"
    is_stuck = verdict != "fits" and not job.has_room
    shown, when = (
        (lab.options[options[0]], "with option 1") if options and options[0].verified else (job, "as it stands")
    )
    return FitReport(
        command="fit",
        verdict=verdict,
        summary=summary,
        failure=plan.failure,
        peak=plan.peak,
        findings=tuple(replace(finding, next_step=None) for finding in plan.findings),  # which was to run fit
        histories=tuple(replace(history, name=f"{history.name}, {when}") for history in shown.report.histories),
        notes=(*notes, *plan.notes),
        change=change if change and (change.verified or verdict != "fits") else None,
        fit=Search(
            command=lab.command,
            device=plan.plan.device,
            limit_bytes=job.limit or None,
            knobs=knobs,
            trials=tuple(lab.trials),
            options=tuple(options),
            floor=floor if is_stuck else None,
            smallest_card=smallest_card,
            error=plan.plan.error,
            is_guards_error=plan.plan.is_guards_error,
            as_it_stands=plan.summary,
        ),
    )


def _rank(option: Option) -> tuple[int, ...]:
    """Under batch norm micro-batches change the results too, but less than a smaller batch, which adds to that."""
    keeps_the_batch = option.results == "different" and option.slug.endswith("accumulate-gradients")
    return not option.verified, HARM.index(option.results), not keeps_the_batch, not _is_a_command(option)


def _is_a_command(option: Option) -> bool:
    return bool(option.command and not option.diff and not option.code)
