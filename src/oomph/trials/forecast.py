"""What each change, alone or on top of others, is expected to leave: its prediction, corrected by the trials."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from oomph.model.evidence import Evidence
from oomph.model.knob import Knob
from oomph.model.memory import Memory
from oomph.model.proposal import Loss, Proposal
from oomph.trials.candidate import Candidate, joined

Way = tuple[str, int]  # a change's slug, and which of its ways to be made
Propose = Callable[[Evidence], list[list[Proposal]]]

_MOST_FAILURES = 2  # one size can break a job that another does not
_MOST_IDLE = 3
_OVER = 1.01  # the least load of a trial that had no room


class Step(NamedTuple):
    """One rung of a ladder."""

    way: Way
    rung: int
    rungs: int
    place: int  # of its ladder, in the expert's order
    proposal: Proposal


Pile = tuple[Step, ...]


def candidate_of(pile: Pile) -> Candidate:
    worst = max((step.proposal.loss for step in pile), default=Loss.NOTHING)
    depth = sum(step.rung / step.rungs for step in pile if step.proposal.loss is worst)
    return Candidate([step.proposal for step in pile], depth, sum(step.place for step in pile))


def load_of(memory: Memory) -> float:
    return memory.peak.bytes / max(memory.safe_room or 0, 1)


class Reading(NamedTuple):
    predicted: float | None
    load: float
    memory: Memory


def _key(pile: Pile) -> frozenset[tuple[Way, int]]:
    return frozenset((step.way, step.rung) for step in pile)


class Forecast:
    def __init__(self, evidence: Evidence, load: float, propose: Propose) -> None:
        assert evidence.memory
        self._evidence, self._propose = evidence, propose
        self._readings = {_key(()): Reading(load_of(evidence.memory), max(load, _OVER), evidence.memory)}
        self._ladders: dict[Memory, list[list[Proposal]]] = {}
        self._failures = Counter[Way]()
        self._idle = Counter[str]()  # by slug, the trials of knobs that moved nothing
        self._broken: set[tuple[Way, int]] = set()
        self._regraded: set[Way] = set()

    def ladders(self, base: Pile) -> list[list[Step]]:
        """Of the changes that can go on top of these."""
        memory = self.memory_after(base)
        if memory is None:
            return []
        if memory not in self._ladders:
            self._ladders[memory] = self._propose(replace(self._evidence, memory=memory))
        ladders, counts = [], Counter[str]()
        for place, proposals in enumerate(self._ladders[memory]):
            slug = proposals[0].slug
            way, counts[slug] = (slug, counts[slug]), counts[slug] + 1
            if self._failures[way] >= _MOST_FAILURES or any(step.proposal.slug == slug for step in base):
                continue
            if self._idle[slug] >= _MOST_IDLE and not any(p.edit and p.edit.remedies for p in proposals):
                continue
            if way in self._regraded:
                proposals = [replace(p, results="different", loss=max(p.loss, Loss.BATCH)) for p in proposals]
            steps = [Step(way, rung, len(proposals), place, proposal) for rung, proposal in enumerate(proposals)]
            ladders.append([step for step in steps if self._can_add(base, step)])
        return list(filter(None, ladders))

    def _can_add(self, base: Pile, step: Step) -> bool:
        edit = step.proposal.edit
        if not edit or not (edit.splices or edit.variables or edit.remedies) or (step.way, step.rung) in self._broken:
            return False
        return joined([each.proposal for each in (*base, step)]) is not None

    def is_measured(self, base: Pile, way: Way) -> bool:
        return bool(self._along(base, way))

    def _along(self, base: Pile, way: Way) -> dict[int, Reading]:
        """By rung, the trials of one ladder on top of this base."""
        below = _key(base)
        extras = ((key - below, reading) for key, reading in self._readings.items() if below < key)
        return {rung: reading for extra, reading in extras if len(extra) == 1 for each, rung in extra if each == way}

    def load_after(self, pile: Pile) -> float | None:
        """None for a change that cannot be sized, until it is tried."""
        if reading := self._readings.get(_key(pile)):
            return reading.load
        base, step = pile[:-1], pile[-1]
        tried, start = self._along(base, step.way), self.memory_after(base)
        if any(rung > step.rung and reading.load > 1 for rung, reading in tried.items()):
            return min(reading.load for rung, reading in tried.items() if rung > step.rung and reading.load > 1)
        if step.proposal.memory is None or start is None:
            return None
        predicted = load_of(step.proposal.memory)
        points = {reading.predicted: reading.load for reading in tried.values() if reading.predicted is not None}
        if not points:
            return predicted
        points.setdefault(load_of(start), self.load_after(base) or load_of(start))
        return _on_the_line(points, predicted)

    def memory_after(self, pile: Pile) -> Memory | None:
        if reading := self._readings.get(_key(pile)):
            return reading.memory
        memory, load = pile[-1].proposal.memory, self.load_after(pile)
        if memory is None or load is None or load == load_of(memory):
            return memory
        factor = load / max(load_of(memory), 1e-9)
        return memory.resized(lambda holding, _: holding.bytes * factor)

    def is_tried(self, pile: Pile) -> bool:
        return _key(pile) in self._readings

    def is_part_of_a_miss(self, pile: Pile) -> bool:
        """A trial that went as far with each of these changes had no room."""
        misses = (dict(key) for key, reading in self._readings.items() if reading.load > 1)
        return any(all(rungs.get(step.way, -1) >= step.rung for step in pile) for rungs in misses)

    def learn(self, pile: Pile, load: float, has_room: bool, memory: Memory) -> None:
        predicted = pile[-1].proposal.memory
        load = min(load, 1) if has_room else max(load, _OVER)
        self._readings[_key(pile)] = Reading(load_of(predicted) if predicted else None, load, memory)

    def suspect_in(self, pile: Pile) -> Step:
        """For a pile that went wrong: the last of its changes that has not been seen to work."""
        seen = {way for key in self._readings for way, _ in key}
        return next((step for step in reversed(pile) if step.way not in seen), pile[-1])

    def learn_of_failure(self, step: Step, is_final: bool = False) -> None:
        self._broken.add((step.way, step.rung))
        self._failures[step.way] += _MOST_FAILURES if is_final else 1

    def learn_of_other_updates(self, step: Step) -> None:
        self._regraded.add(step.way)

    def forget(self, knobs: list[Knob], slug: str) -> None:
        """These knobs have no hold on the job, so the change is asked for again without them."""
        self._idle[slug] += 1
        job = self._evidence.job
        kept = tuple(knob for knob in job.knobs if knob not in knobs)
        self._evidence, self._ladders = replace(self._evidence, job=replace(job, knobs=kept)), {}
        self._readings = {key: r for key, r in self._readings.items() if all(way[0] != slug for way, _ in key)}


def _on_the_line(points: dict[float, float], predicted: float) -> float:
    """Through the two trials whose predictions were nearest."""
    if len(points) == 1:
        return next(iter(points.values()))
    near, far = sorted(points, key=lambda known: abs(known - predicted))[:2]
    slope = max((points[far] - points[near]) / (far - near), 0)
    load = points[near] + slope * (predicted - near)
    if points[near] < near < predicted:  # the predictions have been too gloomy, and may be so in proportion
        return min(load, points[near] * predicted / near)
    return load
