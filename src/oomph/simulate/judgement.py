"""Whether one device's timeline fits a card, with the range that the unknowns leave. docs/plan.md gives the bases."""

import math

from oomph.allocators.bfc import usable_bytes
from oomph.catalog.contexts import Context, context_of
from oomph.model.device import Device
from oomph.model.dry_run import Catching
from oomph.model.report import Verdict
from oomph.model.units import GIB, MIB
from oomph.simulate.timeline import Shortage, Timeline

_USUAL_NCCL, _MOST_NCCL, _MOST_NCCL_LARGE, _MOST_NCCL_SHARE = 256 * MIB, GIB, 2 * GIB, 16
# Of the tensors: temporaries inside kernels, and the layouts that they would lead to. Readings support the second.
_UNSEEN_SHARE, _UNSEEN_SHARE_CACHING = 0.05, 0.03
_STEERED_SHARE = 0.25  # of the activations, either way, where a made-up value chose a branch
_RESHUFFLED_SHARE = 0.1  # another pass through the data can draw a larger batch
_ESTIMATED_SHARE = 0.5
_LOAD_PRECISION = 0.01
_USUAL_CACHE, _SMALL_CACHE = 2, GIB  # times the tensors, and bytes more: beyond that, a cache is no measure of need
_XLA_LESS, _XLA_MORE = 0.5, 0.25  # of the activations: a GPU's compiler fuses and orders in its own way


class Judgement:
    def __init__(self, timeline: Timeline, card: Device) -> None:
        self.timeline, self.card, record = timeline, card, timeline.record
        self.memory = memory = card.memory_bytes
        self.is_gpu = timeline.is_gpu
        self.allowed = min(record.limit_bytes or int(memory * record.fraction), memory) if self.is_gpu else memory
        fewest, most_tensors = record.bounds.get(timeline.device, (timeline.peak, record.most_with_scratch))
        # The replay has one stream. FSDP and NCCL have their own, each with a cache that it does not show.
        self._knows_the_cache = timeline.settings is not None and record.world_size == 1
        least, self.context, most = self._context()
        below, scratch = self._unseen(self.context - least, most - self.context, most_tensors)
        certain = timeline.certain
        less, more = self._widening(certain)[0], self._widening(timeline)[1]
        less = min(less + max(timeline.peak - self.projected - fewest, 0), certain.peak)

        self.room = self._room(self.context)
        usual = timeline.within(self.room)
        self.shortage = usual if isinstance(usual, Shortage) else None
        self.reserved = self._needed(usual, self.room)
        self.total = self.reserved + self.context

        worst_room = self._room(most) - scratch - more
        worst = self.shortage or timeline.within(worst_room)
        fits_at_worst = isinstance(worst, int)
        self.limit = max(self._room(most) + most, 1)  # on the top of the range
        self._most_context, self.packed_room = most, worst_room
        self._beside = most + scratch + more
        self.high = max(self._needed(worst, worst_room) + self._beside, self.total)
        best_room = self._room(least) + less
        # Where the order of operations is not fixed, neither is the way that memory falls into pieces.
        fails_at_best = bool(self.shortage) and (
            certain.peak > best_room
            or (not timeline.is_bfc and isinstance(certain.within(best_room + below), Shortage))
        )
        self.low = min(certain.peak - less + least, self.total)
        if self._knows_the_cache and certain is timeline and not less:
            self.low = max(self.low, self.reserved + least - below)
            if not fails_at_best:
                self.low = min(self.low, self._room(least) + least)
        self.verdict: Verdict = "fits" if fits_at_worst else "does-not-fit" if fails_at_best else "cannot-tell"
        if record.catching and record.catching.adapts and timeline.peak <= self.room and not fits_at_worst:
            self._allow_for(record.catching, worst_room)

    def _context(self) -> Context:
        """With NCCL's buffers, where there are several ranks."""
        record = self.timeline.record
        if not self.is_gpu:
            return Context(0, 0, 0)
        least, usual, most = context_of(self.card, record.kernel_loading)
        if record.world_size == 1:
            return Context(least, usual, most)
        most_nccl = min(max(self.memory // _MOST_NCCL_SHARE, _MOST_NCCL), _MOST_NCCL_LARGE)
        return Context(least, usual + _USUAL_NCCL, most + most_nccl)

    def _unseen(self, less_context: int, more_context: int, most_tensors: int) -> tuple[int, int]:
        """How far what the dry run cannot see widens the range, down and up, beyond the context's own spread."""
        timeline = self.timeline
        if not self.is_gpu:
            return 0, 0
        workspace = max(most_tensors - timeline.peak, 0)
        if not self._knows_the_cache:
            return 0, workspace + int(_UNSEEN_SHARE * timeline.peak)
        # The two errors are independent, so they add in squares.
        unseen = _UNSEEN_SHARE_CACHING * timeline.peak
        below = int(math.hypot(unseen, less_context)) - less_context
        return below, max(int(math.hypot(unseen, more_context)) - more_context, workspace)

    def _allow_for(self, catching: Catching, worst_room: int) -> None:
        """Whatever the unknowns take, a job that lowers its own batch would lower it once more."""
        if catching.attempts and not catching.is_exposed and self.timeline.most_state < worst_room:
            self.verdict, self.shortage = "fits", None
            self.reserved = min(self.reserved, self.room)
            self.total, self.high = self.reserved + self.context, min(self.high, self.memory)
        elif not catching.is_exposed:
            self.verdict = "cannot-tell"

    def _needed(self, reserved: int | Shortage, room: int) -> int:
        """What the allocator holds in this room, unless that is mostly cache, or the room is too small."""
        timeline = self.timeline
        if isinstance(reserved, Shortage):
            return timeline.reserved if timeline.settings is None else max(timeline.least_room, room + 1)
        if timeline.settings is not None and reserved > _USUAL_CACHE * timeline.peak + _SMALL_CACHE:
            return min(timeline.least_room, reserved)
        return reserved

    @property
    def rests_on_a_bound(self) -> bool:
        """It runs out, and much of the peak is in tensors that were given the largest sizes that they could have."""
        timeline = self.timeline
        return self.shortage is not None and timeline.certain.peak < (1 - _UNSEEN_SHARE) * timeline.peak

    def load(self) -> float:
        """The least that would do at the top of the range, as a share of the limit. An allocator that is pressed
        gives back its cache, so this lies between the tensors' peak and what is reserved at ease."""
        low, high, room = self.timeline.peak, self.timeline.reserved, self.limit - self._beside
        while high - low > max(_LOAD_PRECISION * high, 1):
            middle = room if low < room < high else (low + high) // 2
            low, high = (middle, high) if isinstance(self.timeline.within(middle), Shortage) else (low, middle)
        return (high + self._beside) / self.limit

    @property
    def safe_room(self) -> int:
        """For tensors, at the top of the range. The allocator's slack and the margins are taken to shrink with them."""
        peak = self.timeline.peak
        if not self.is_gpu:
            return peak * self.memory // max(self.high, 1)
        return peak * max(self.limit - self._most_context, 0) // max(self.high - self._most_context, 1)

    def _room(self, context: int) -> int:
        return min(self.memory - context, self.allowed) if self.allowed < self.memory else self.room_uncapped(context)

    def room_uncapped(self, context: int) -> int:
        """TensorFlow leaves some of the card to the libraries, unless it is given a limit."""
        framework, _, version = (self.timeline.record.framework or "").partition(" ")
        if self.is_gpu and framework == "tensorflow":
            return usable_bytes(self.memory - context, self.card.capability, int(version.partition(".")[0]))
        return self.memory - context

    def _widening(self, timeline: Timeline) -> tuple[int, int]:
        """How much less, and how much more, the tensors may take than they did in the dry run."""
        record = timeline.record
        # The activations' own peak may be in another phase than the job's.
        passes = [
            peak for phase, (peak, _) in timeline.phases.items() if phase in ("forward", "backward", "evaluation")
        ]
        activations = (
            timeline.roles["activations"] or max(max(passes, default=0) - timeline.roles["parameters"], 0) // 2
        )
        kinds = {note.kind for note in record.notes}
        share = _STEERED_SHARE * ("branch" in kinds) + _ESTIMATED_SHARE * ("estimate" in kinds)
        # A size that was made up in evaluation says nothing about the peak of training.
        is_guessed = any(
            mark.has_made_up_size and (mark.phase != "evaluation" or timeline.mark.phase == "evaluation")
            for mark in record.marks
        )
        less = timeline.roles["activations"] * (1 if is_guessed else share)
        larger = _RESHUFFLED_SHARE * any(cut.varies for cut in record.cuts)
        if self.is_gpu and timeline.is_bfc and (record.compiler or "compiled" in kinds):
            less, larger = (
                min(less + _XLA_LESS * timeline.roles["activations"], timeline.roles["activations"]),
                larger + _XLA_MORE,
            )
        return int(less), int(activations * (share + larger))

    @property
    def projected(self) -> int:
        return sum(found.size for found in self.timeline.alive if found.is_projected)

    @property
    def runs_out_at_step(self) -> int | None:
        """Where growth is what fills the card. It is taken to be even."""
        timeline, record = self.timeline, self.timeline.record
        left = self.room - (timeline.peak - self.projected)
        endless = [growth for growth in record.growths if growth.is_endless and growth.steps]
        if left < 0 or not record.growths:
            return None
        if self.shortage and self.projected:
            first = min(start for start, _ in record.projections.values())
            return first + min(left, self.projected) * max(timeline.mark.step - first, 0) // self.projected
        return min((growth.step + left * growth.steps // growth.bytes for growth in endless), default=None)
