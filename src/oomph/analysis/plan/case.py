"""A dry run as a case, so that it can ask the same rules for advice as a log or a live run does."""

from collections import Counter
from collections.abc import Iterable

from oomph.analysis import cures, dead_ends
from oomph.analysis.case import Case
from oomph.analysis.plan.fit import Fit
from oomph.analysis.plan.timeline import Alive
from oomph.model.dry_run import DryRun
from oomph.model.evidence import Evidence
from oomph.model.job import Job
from oomph.model.report import Certainty, Finding, Remedy, WontHelp
from oomph.model.site import Site, stack_at
from oomph.model.symptom import Sign, Symptom
from oomph.model.units import format_bytes, format_share
from oomph.sources.dry_run.job import job_of

WORTH_SAYING = 0.1  # of the peak


def case_at(site: Site | None, job: Job, is_on_card: bool = True) -> Case:
    sign = Sign.ALLOCATION_FAILED if is_on_card else Sign.HOST_ALLOCATION_FAILED
    return Case(Symptom(sign, "", stack=stack_at(site)), Evidence("the dry run", job, ()))


class Scene:
    """One device at its peak, and the makings of a finding about it."""

    def __init__(self, fit: Fit, run: DryRun) -> None:
        self.fit, self.timeline, self.record = fit, fit.timeline, fit.timeline.record
        self.case = case_at(None, job_of(run, self.record), fit.is_gpu)
        self.excess = max(self.timeline.peak - fit.room, 0)

    def alive(self, *roles: str) -> list[Alive]:
        return [found for found in self.timeline.alive if found.role in roles and not found.is_projected]

    def held(self, *roles: str) -> int:
        return sum(found.size for found in self.alive(*roles))

    def share(self, size: int) -> str:
        return f"{format_bytes(size)}, {format_share(size, self.timeline.peak)} of the peak"

    def usual_dead_ends(self) -> list[WontHelp]:
        return dead_ends.usual(self.case, tensors_overflow=True) if self.excess else []

    def finding(
        self,
        slug: str,
        headline: str,
        site: Site | None,
        evidence: Iterable[str | None],
        remedies: Iterable[Remedy],
        wont_help: Iterable[WontHelp] = (),
        certainty: Certainty = "firm",
    ) -> Finding:
        case = case_at(site, self.case.job, self.fit.is_gpu)
        can_search = self.fit.shortage and slug in ("activations", "model-state")
        asked = cures.ask_fit(case, self.fit.memory, self.fit.card) if can_search else {}
        return case.finding(slug, certainty, headline, evidence, remedies, wont_help, basis="simulated", **asked)


def busiest(alive: list[Alive]) -> Site | None:
    sizes = Counter[Site]()
    for found in alive:
        if found.origin.site:
            sizes[found.origin.site] += found.size
    return max(sizes, key=sizes.__getitem__, default=None)
