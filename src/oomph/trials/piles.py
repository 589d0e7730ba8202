"""Chooses what to try next: the least harmful change, or pile of changes, that is expected to be enough."""

from collections.abc import Iterator, Sequence

from oomph.model.proposal import Loss
from oomph.trials.candidate import DIFFERENT, Harm, harm_of
from oomph.trials.forecast import Forecast, Pile, Step, Way, candidate_of

_HARMS: list[Harm] = [
    *((grade, Loss.NOTHING) for grade in range(DIFFERENT)),
    *((DIFFERENT, loss) for loss in Loss),
]
MOST_CHANGES = 5  # in one pile
_WORTH_ADDING = 0.98  # of what some phase needed without it
_COMFORTABLE = 0.9  # of the room


class Piles:
    def __init__(self, forecast: Forecast, hope: float, most_changes: int = MOST_CHANGES) -> None:
        """`hope` is the highest expected load that is worth a trial."""
        self._forecast, self._hope, self._most_changes = forecast, hope, most_changes

    def promising(self, most_harm: Harm) -> Iterator[Pile]:
        """Those that have not been tried, the best first."""
        for harm in (harm for harm in _HARMS if harm <= most_harm):
            singles = (self._enough((), ladder) for ladder in self._ladders((), harm))
            piles = [pile for pile in (*singles, self._pile(harm)) if pile and not self._forecast.is_tried(pile)]
            yield from sorted(piles, key=lambda pile: candidate_of(pile).rank)

    def all_that_helps(self, most_harm: Harm) -> Pile:
        base: Pile = ()
        while len(base) < self._most_changes and (higher := self._with_one_more(base, most_harm)):
            base = higher
        return base

    def _ladders(self, base: Pile, most_harm: Harm) -> list[list[Step]]:
        return [ladder for ladder in self._forecast.ladders(base) if harm_of(ladder[0].proposal) <= most_harm]

    def _enough(self, base: Pile, ladder: list[Step]) -> Pile | None:
        """With the ladder's mildest rung that will do. A corrected forecast gets no benefit of the doubt."""
        is_measured = self._forecast.is_measured(base, ladder[0].way)
        hope = min(self._hope, 1) if is_measured else self._hope
        for step in ladder:
            load = self._forecast.load_after((*base, step))
            if hope > 1 if load is None else load <= hope:
                return (*base, step)
        return None

    def _pile(self, most_harm: Harm) -> Pile | None:
        base: Pile = ()
        while len(base) + 1 < self._most_changes and (higher := self._with_one_more(base, most_harm)):
            base = higher
            if piles := list(filter(None, (self._enough(base, ladder) for ladder in self._ladders(base, most_harm)))):
                return self._simplified(_best_of(piles), most_harm)
        return None

    def _with_one_more(self, base: Pile, most_harm: Harm) -> Pile | None:
        """The least harmful change that helps, and is not enough."""
        ladders = [ladder for ladder in self._ladders(base, most_harm) if not self._enough(base, ladder)]
        piles = list(filter(None, (self._as_far_as_helps(base, ladder) for ladder in ladders)))
        return min(piles, key=lambda pile: candidate_of(pile[-1:]).rank, default=None)

    def _as_far_as_helps(self, base: Pile, ladder: list[Step]) -> Pile | None:
        """A ladder goes no further than where the phases that it lowers are comfortable."""
        before, furthest = self._forecast.memory_after(base), self._forecast.memory_after((*base, ladder[-1]))
        if before is None or furthest is None:
            return None
        phases = {point.phase for point in before.high_points if point.phase}
        room = _COMFORTABLE * (before.safe_room or 0)
        lowered = [phase for phase in phases if furthest.most_in(phase) < _WORTH_ADDING * before.most_in(phase)]
        has_more_room = not self._forecast.is_tried((*base, ladder[-1])) and furthest.safe_room != before.safe_room
        if not (has_more_room or any(before.most_in(phase) > room for phase in lowered)):
            return None
        for step in ladder:
            memory = self._forecast.memory_after((*base, step))
            if memory and all(memory.most_in(p) <= max(room, furthest.most_in(p) / _WORTH_ADDING) for p in lowered):
                return (*base, step)
        return None

    def _simplified(self, pile: Pile, most_harm: Harm) -> Pile:
        """Without a change that is not needed, or with another one last, where it need go only as far as is enough."""
        ways = [step.way for step in pile]
        orders = []
        for step in pile[:-1]:
            others = [way for way in ways if way != step.way]
            orders += [others, [*others, step.way]] if step.rung else [others]
        variants = (self._rebuilt(order, most_harm) for order in orders)
        best = _best_of([pile, *(variant for variant in variants if variant and not self._forecast.is_tried(variant))])
        return self._simplified(best, most_harm) if len(best) < len(pile) else best

    def _rebuilt(self, ways: Sequence[Way], most_harm: Harm) -> Pile | None:
        pile: Pile | None = ()
        for way in ways:
            assert pile is not None
            ladder = next((ladder for ladder in self._ladders(pile, most_harm) if ladder[0].way == way), None)
            add = self._enough if way == ways[-1] else self._as_far_as_helps
            if not ladder or not (pile := add(pile, ladder)):
                return None
        return pile


def _best_of(piles: list[Pile]) -> Pile:
    return min(piles, key=lambda pile: candidate_of(pile).rank)
