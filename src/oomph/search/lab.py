"""Makes each trial once, keeps the record of them, and turns those that fit into options."""

from collections.abc import Callable, Sequence

from oomph.masks import mask
from oomph.model.fit import Option, Trial
from oomph.model.units import format_bytes
from oomph.search.ideas import Idea, together
from oomph.search.texts import diff_of
from oomph.search.variant import Outcome, Variant

_VERDICTS = {"fits": "fits", "does-not-fit": "does not fit", "cannot-tell": "not shown to fit"}


class Lab:
    def __init__(
        self, command: tuple[str, ...], job: Outcome, run: Callable[[Variant], Outcome], say: Callable[[str], None]
    ) -> None:
        self.command, self.job, self._run, self._say = command, job, run, say
        self.trials = [Trial(None, None, job.verdict, job.figures, job.doubt)]
        self.options: dict[Option, Outcome] = {}
        self._outcomes: dict[Variant, Outcome | None] = {Variant(): job}
        say(f"as it stands: {_told(self.trials[0])}")

    def attempt(self, ideas: Sequence[Idea], knob: str | None = None, value: float | None = None) -> Outcome | None:
        """None if the change broke the job, or had no hold on it. The last idea is the one on trial."""
        whole = together(ideas) if ideas else None
        variant = whole.variant if whole else Variant()
        if whole and variant not in self._outcomes:
            outcome = self._run(variant)
            fault = self._fault(variant, outcome)
            self._outcomes[variant] = None if fault else outcome
            if not variant.scales:
                why = fault or outcome.doubt
                verdict, figures = ("cannot-tell", None) if fault else (outcome.verdict, outcome.figures)
                beside = tuple(idea.label for idea in ideas[:-1])
                self.trials.append(Trial(knob or ideas[-1].label, value, verdict, figures, why, beside))
                self._say(f"{whole.label}: {_told(self.trials[-1])}")
        return self._outcomes[variant]

    def _fault(self, variant: Variant, outcome: Outcome) -> str | None:
        # A job that fails at the same line either way can still be compared with itself.
        if outcome.failure and (outcome.failure != self.job.failure or outcome.is_stopped or not outcome.figures):
            return next(iter(outcome.report.plan.doubts), "the job failed")
        if self.job.report.plan.steps_run and not outcome.report.plan.steps_run:
            return "the job no longer took a step"
        idle = [name for name, _ in (*variant.remedies, *variant.what_ifs) if name not in outcome.applied]
        return f"{idle[0]} found nothing that it could change" if idle else None

    def offer(self, ideas: Sequence[Idea], outcome: Outcome, is_run: bool = True) -> None:
        idea = together(ideas)
        is_run = is_run and not idea.variant.scales
        command, diff = idea.variant.command(self.command), diff_of(idea.variant.texts) or None
        doubts = [f"The dry run is in doubt: {doubt}." for doubt in outcome.report.plan.doubts[:1]]
        if diff and mask(diff) != diff:
            doubts.append("A secret on the changed line is masked here, so make the edit by hand.")
        assert outcome.figures
        option = Option(
            slug=idea.slug,
            summary=idea.summary,
            results=idea.results,
            cost=idea.cost,
            verified=is_run and outcome.verdict == "fits",
            peak=outcome.figures,
            command=command if is_run and command != self.command else None,
            diff=diff if is_run else None,
            code=idea.code,
            caveats=(*idea.caveats, *doubts),
        )
        self.options.setdefault(option, outcome)


def _told(trial: Trial) -> str:
    if not trial.peak:
        return trial.why or "no figure"
    why = f": {trial.why}" if trial.verdict == "cannot-tell" and trial.why else ""
    return f"{format_bytes(trial.peak.total_bytes)}, {_VERDICTS[trial.verdict]}{why}"
