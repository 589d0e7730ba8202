"""Searches for the largest value of one knob that fits: for `--vary`, for room to grow, and as a last resort."""

from collections.abc import Sequence
from math import isqrt

from msgspec.structs import replace

from oomph.changes import all_changes
from oomph.model.knob import HUNDREDTHS, Knob, Setting
from oomph.model.memory import TRAINING
from oomph.model.proposal import Loss, Proposal
from oomph.trials.bench import Bench
from oomph.trials.candidate import Candidate, harm_of, joined
from oomph.trials.curve import MOST_TRIALS, Curve, Range, Reading
from oomph.trials.outcome import Outcome

_BATCHES = (Setting.EVALUATION_BATCH, Setting.BATCH)
_SIZES = (Setting.IMAGE_SIZE, Setting.SEQUENCE_LENGTH)
# In the order of harm. Unless it is named, each is lowered to no less than 1 / this.
_LAST_RESORTS: dict[Setting | None, int] = {
    Setting.BATCH: 16,
    **dict.fromkeys(_SIZES, 2),
    Setting.MODEL_SIZE: 2,
    None: 2,
}
_MOST_OF_A_SETTING = 2
_SMALLEST_NAMED_SIZE = 8
_MOST_GROWTH, _GROWTH_TRIALS = 16, 3  # in memory: the job really makes its batches, in this machine's RAM
_COARSE = 10
_UNKNOWN = "Check what this setting means: only its effect on memory is known."


class Values:
    def __init__(self, bench: Bench, knobs: Sequence[Knob], are_named: bool) -> None:
        self._bench, self._are_named = bench, are_named
        self._knobs = [knob for knob in knobs if _is_a_number(knob, are_named)]
        self._switches = [knob for knob in knobs if are_named and knob.value is False and knob.setting is None]
        self.moves: dict[Knob, bool | None] = {}
        self.largest: dict[Knob, int] = {}

    def grow(self) -> None:
        """Of the knobs that may be the batch, or the input's size, the first that moves the peak is enough."""
        unnamed = [self._of(Setting.BATCH), self._of(*_SIZES)]
        for knobs in [[knob] for knob in self._knobs] if self._are_named else unnamed:
            for knob in (knob for knob in knobs if not knob.switch):
                curve = self._search([], knob, self._bench.job, _GROWTH_TRIALS)
                if curve.moves is not False:
                    self.largest.update({knob: curve.best} if curve.best else {})
                    break

    def lower_the_named(self, base: list[Proposal]) -> None:
        """Each by itself, and if none is enough, each on top of all that has helped."""
        bench, helped = self._bench, []
        for switch in self._switches:
            edit = replace(switch.edit(True), says=f"{switch.name} on")
            proposal = Proposal("switch", f"Turn on {switch.name}.", "different", "unknown", edit, loss=Loss.MODEL)
            if harm_of(proposal) <= bench.most_harm and (outcome := bench.attempt(Candidate([proposal]))):
                helped += [proposal] if outcome.lowers(bench.job) else []
                if outcome.has_room:
                    bench.offer(Candidate([proposal]), outcome)
        for knob in self._knobs:
            self._lower([], knob)
        self._pile_up([*base, *helped], self._knobs)

    def as_a_last_resort(self, base: list[Proposal], covered: set[Setting | None]) -> None:
        """`covered` are the settings that a change has been tried on, or found futile for."""
        self._pile_up(base, [knob for setting in _LAST_RESORTS if setting not in covered for knob in self._of(setting)])

    def _of(self, *settings: Setting | None) -> list[Knob]:
        return [knob for knob in self._knobs if knob.setting in settings][:_MOST_OF_A_SETTING]

    def _pile_up(self, base: list[Proposal], knobs: Sequence[Knob]) -> None:
        knobs = [knob for knob in knobs if harm_of(_lowered(knob, 1)) <= self._bench.most_harm]
        if self._bench.best or not knobs:
            return
        while base and not (joined(base) and self._bench.attempt(Candidate(base))):
            base = base[:-1]
        if base and (outcome := self._bench.attempt(Candidate(base))) and outcome.has_room:
            self._bench.offer(Candidate(base), outcome)
        for knob in knobs:
            least = None if self._bench.best else self._lower(base, knob)
            if least and (self._are_named or knob.setting in _BATCHES):
                base = [*base, least]

    def _lower(self, base: list[Proposal], knob: Knob) -> Proposal | None:
        """Offers the largest value that fits. If none does, returns the least that was tried, if it helped."""
        bench, trial = self._bench, _lowered(knob, 1)
        start = bench.attempt(Candidate(base))
        if not start or knob.number == 1 or harm_of(trial) > bench.most_harm or not joined([*base, trial]):
            return None
        is_of_the_passes = knob.setting in (*_BATCHES, *_SIZES) and not self._are_named
        if is_of_the_passes and start.memory.most_state > (start.memory.room or 0):
            return None  # the model's state alone does not fit
        curve = self._search(base, knob, start, MOST_TRIALS)
        proposal = _lowered(knob, curve.best or min(curve.readings))
        outcome = bench.attempt(Candidate([*base, proposal])) if len(curve.readings) > 1 else None
        if not outcome or not self._is_a_remedy(knob, start, outcome):
            return None
        if curve.best and not base:
            self.largest[knob] = curve.best
        return proposal if not curve.best and outcome.lowers(start) else None

    def _search(self, base: list[Proposal], knob: Knob, start: Outcome, trials: int) -> Curve:
        """Each value that fits is offered at once, in case the search is stopped."""
        number = knob.number or 1

        def measure(value: int) -> Reading | None:
            candidate = Candidate([*base, _lowered(knob, value)], depth=1 - value / number)
            outcome = self._bench.attempt(candidate, knob.name, knob.meant_by(value), is_coarse=value <= _COARSE)
            if outcome and outcome.has_room and not start.has_room and self._is_a_remedy(knob, start, outcome):
                self._bench.offer(candidate, outcome)
            return Reading(outcome.load, outcome.has_room) if outcome else None

        fixed = start.fixed_load if knob.setting in (*_BATCHES, *_SIZES) else 0
        first = number
        if knob.switch:  # its number is not in force, and the whole input is
            first = max(*start.training.input_shape, number + 1)
        curve = Curve(first, Reading(start.load, start.has_room), fixed, self._range(knob))
        curve.search(measure, trials)
        self.moves[knob] = self.moves.get(knob) or curve.moves
        return curve

    def _range(self, knob: Knob) -> Range:
        number, is_area = knob.number or 1, knob.setting is Setting.IMAGE_SIZE
        if self._are_named:
            lowest = min(number, _SMALLEST_NAMED_SIZE) if knob.setting in _SIZES else 1
        else:
            lowest = -(-number // _LAST_RESORTS[knob.setting])
        highest = number * (isqrt(_MOST_GROWTH) if is_area else _MOST_GROWTH)
        choices = tuple(int(choice) for choice in knob.choices if choice.isdecimal())
        highest = min(highest, HUNDREDTHS) if knob.is_fraction else highest
        return Range(lowest, highest, knob.multiple, choices, power=2 if is_area else 1)

    def _is_a_remedy(self, knob: Knob, before: Outcome, after: Outcome) -> bool:
        """A setting whose name says nothing may be the number of steps, or of examples to train or test on."""
        if self._are_named or knob.setting in _BATCHES:
            return True
        lowers_training = bool(after.lowers(before) & set(TRAINING))
        if knob.setting is not None:
            return lowers_training or not before.report.plan.steps_run
        old, new = before.report.peak, after.report.peak
        assert old and new
        # Data that merely sits on the device is no activation, and no part of the model.
        computes_less = any(new.by_role[role] < old.by_role[role] for role in ("activations", "parameters"))
        return lowers_training and computes_less and after.report.plan.steps >= before.report.plan.steps


def _is_a_number(knob: Knob, is_named: bool) -> bool:
    if min(knob.numbers, default=0) < 1:
        return False
    return is_named or knob.setting is not None or len(knob.numbers) == 1


def _lowered(knob: Knob, number: int) -> Proposal:
    """In the words of the change that has this knob's setting, if one has."""
    says = " and ".join(
        f"{part.name} on" if new is True else f"{part.name} from {part.shown(part.value)} to {part.shown(new)}"
        for part, new in knob.values_at(number)
    )
    edit, summary = replace(knob.edit((number,)), says=says), f"Change {says}."
    for change in all_changes().values():
        if change.setting is knob.setting and knob.setting in (*_BATCHES, *_SIZES):
            return Proposal(change.slug, summary, change.results, change.cost, edit, loss=change.loss)
    if knob.setting is Setting.MODEL_SIZE:
        return Proposal("smaller-model", summary, "different", "less compute, for another model", edit, loss=Loss.MODEL)
    return Proposal("lower-setting", summary, "different", "unknown", edit, caveats=(_UNKNOWN,), loss=Loss.MODEL)
