"""Proposals that are tried together, and how such a pile ranks."""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

from oomph.model.edit import Edit
from oomph.model.job import Training
from oomph.model.patches import UnpatchableError, patch_of
from oomph.model.proposal import Loss, Proposal
from oomph.model.report import HARM, Results

Harm = tuple[int, Loss]  # the place of its grade in HARM, and what it gives up
DIFFERENT = HARM.index("different")
MOST_HARM: Harm = (DIFFERENT, max(Loss))
WITH_SAME_RESULTS: Harm = (DIFFERENT - 1, max(Loss))


class Means(IntEnum):
    """What the user has to do."""

    COMMAND = 0
    PATCH = 1
    REMEDY = 2  # run the job under oomph
    BY_HAND = 3  # no patch can carry it


def harm_of(proposal: Proposal) -> Harm:
    return HARM.index(proposal.results), proposal.loss


def joined(proposals: Sequence[Proposal]) -> Edit | None:
    """None if two of them change the same text."""
    edit: Edit | None = Edit()
    for proposal in proposals:
        edit = edit.plus(proposal.edit) if edit and proposal.edit else None
    return edit


class Candidate:
    def __init__(self, proposals: Sequence[Proposal], depth: float = 0, place: int = 0) -> None:
        """`depth` is how far down their ladders they are, and `place` where an expert puts them among their equals."""
        edit = joined(proposals)
        assert edit
        self.proposals, self.edit, self.depth, self.place = tuple(proposals), edit, depth, place
        self.harm: Harm = (
            max((HARM.index(proposal.results) for proposal in proposals), default=0),
            max((proposal.loss for proposal in proposals), default=Loss.NOTHING),
        )

    @property
    def results(self) -> Results:
        return HARM[self.harm[0]]

    @property
    def slug(self) -> str:
        return "+".join(dict.fromkeys(proposal.slug for proposal in self.proposals))

    @property
    def labels(self) -> list[str]:
        return [(proposal.edit and proposal.edit.says) or proposal.slug for proposal in self.proposals]

    @cached_property
    def patch(self) -> str | UnpatchableError | None:
        try:
            return patch_of(self.edit)
        except UnpatchableError as error:
            return error

    @property
    def means(self) -> Means:
        if isinstance(self.patch, UnpatchableError):
            return Means.BY_HAND
        if self.edit.remedies:
            return Means.REMEDY
        return Means.PATCH if self.patch else Means.COMMAND

    @property
    def rank(self) -> tuple[float, ...]:
        """Lower is better. Once detail has to be given up, giving up less comes before convenience."""
        given_up = self.depth if self.harm[1] >= Loss.INPUT else 0
        return (*self.harm, given_up, self.means, len(self.proposals), self.place, self.depth)


def how_updates_differ(before: Training, after: Training) -> str | None:
    """A sentence, unless there are as many updates, each with as many examples."""
    old, new = before.examples_per_update, after.examples_per_update
    if old != new and before.batch and after.batch:
        return f"Each update has {new:,} examples in place of {old:,}."
    if old != new:
        return "It could not be shown that each update has the same examples."
    if any(old != new for old, new in zip(before.schedule, after.schedule, strict=False)):
        return "The learning rate then follows another schedule."
    if before.updates != after.updates and before.updates is not None and after.updates is not None:
        return f"The job then makes {after.updates:,} updates in place of {before.updates:,}."
    return None if before.updates == after.updates else "It could not be shown that the job makes as many updates."
