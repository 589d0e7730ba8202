"""One symptom in its context, and the makings of a finding about it."""

import shlex
from collections.abc import Iterable

from oomph.analysis.phase import phase_of
from oomph.analysis.tensors import role_of
from oomph.catalog import advice
from oomph.catalog.causes import CAUSES
from oomph.catalog.next_steps import DONE_BY_WATCHING
from oomph.model.evidence import Evidence
from oomph.model.report import Basis, Certainty, Finding, Remedy, WontHelp
from oomph.model.site import Site, user_site
from oomph.model.symptom import Sign, Symptom

# By then every tensor of an ordinary step has been allocated many times over.
_SETTLED = {"step": 20, "epoch": 2}

Obstacle = tuple[bool, Finding]
"""Something in the job's way, and whether it is large enough to lead the answer."""


class Case:
    def __init__(self, symptom: Symptom, observation: Evidence) -> None:
        self.symptom = symptom
        self.facts = symptom.facts
        self.job = observation.job
        self.source = observation.source
        self.others = tuple(other for other in observation.symptoms if other is not symptom)
        self.phase = phase_of(symptom)
        self.role = role_of(symptom, self.phase)

    @property
    def site(self) -> Site | None:
        """An operation's own line says the most, except where the fault is in how much was fed to it."""
        called, defined = user_site(self.symptom.stack), user_site(self.symptom.definition)
        is_about_the_feed = self.phase == "evaluation" or self.symptom.sign is Sign.COPY_FAILED
        # A whole definition ends inside the framework; a cut one stops at some caller.
        is_whole = len(self.symptom.definition) == 1 or any(f.is_library for f in self.symptom.definition[-1:])
        return (defined or called) if is_whole and not is_about_the_feed else (called or defined)

    @property
    def is_late(self) -> bool:
        progress = self.symptom.progress
        return progress is not None and progress.number >= _SETTLED[progress.unit] and self.phase != "setup"

    @property
    def is_on_card(self) -> bool:
        """Else it is the machine's RAM that refused."""
        return self.symptom.sign is not Sign.HOST_ALLOCATION_FAILED

    @property
    def command(self) -> str:
        return shlex.join(self.job.command or ("python", self.job.script or "train.py"))

    def also_shows(self, *signs: Sign) -> Symptom | None:
        return next((other for other in self.others if other.sign in signs), None)

    def speaks(self, *dialects: str) -> bool:
        return any(dialect in self.job.stacks for dialect in dialects)

    def remedy(self, slug: str, detail: str | None = None, saves: int | None = None, **values: object) -> Remedy:
        return advice.remedy(slug, self.job, detail, saves, command=self.command, **values)

    def remedy_if_known(self, slug: str, detail: str | None = None, saves: int | None = None) -> Remedy | None:
        """Only where this framework has a ready way to do it."""
        remedy = self.remedy(slug, detail, saves)
        return remedy if remedy.snippet else None

    def finding(
        self,
        slug: str,
        certainty: Certainty,
        headline: str,
        evidence: Iterable[str | None],
        remedies: Iterable[Remedy | None] = (),
        wont_help: Iterable[WontHelp | None] = (),
        next_step: str | None = None,
        basis: Basis = "inferred",
        **values: object,
    ) -> Finding:
        assert slug in CAUSES, slug
        step = None
        if next_step and not (self.job.is_watched and next_step in DONE_BY_WATCHING):
            step = advice.next_step(next_step, self.command, self.job.in_notebook, not self.job.command, **values)
        return Finding(
            slug,
            basis,
            certainty,
            headline,
            tuple(filter(None, evidence)),
            self.site,
            tuple(filter(None, remedies)),
            tuple(filter(None, wont_help)),
            step,
        )
