"""What a dry run shows of one device's memory."""

from collections import Counter
from math import prod

from oomph.model.dry_run import Mark, Record
from oomph.model.memory import STATE, TRAINING, HighPoint, Holding, Memory, Stage
from oomph.model.report import ROLES
from oomph.simulate.judgement import Judgement
from oomph.simulate.timeline import Alive, Timeline

_JOINS = ("cat", "new_full")
_MANY_BATCHES, _FIRST_STEPS = 8, 3
_SKIPPED = "a skipped turn"  # the probe's stand-in for work that grows with what has piled up


def memory_of(judged: Judgement) -> Memory:
    timeline, record = judged.timeline, judged.timeline.record
    rows = evaluated_rows(record)
    is_capped = judged.allowed < judged.memory
    return Memory(
        basis="simulated",
        high_points=tuple(_high_point(mark, alive, rows) for mark, alive in timeline.high_points()),
        room=judged.room,
        safe_room=judged.safe_room,
        packed_room=judged.packed_room,
        room_without_cap=judged.room_uncapped(judged.context) if is_capped else None,
        cap_site=record.fraction_site,
        total_bytes=judged.total,
        earlier_stage=_earlier_stage(judged),
        doubled_state=_doubled_state(timeline) if record.compiler else 0,
        is_in_ram=not judged.is_gpu,
        shapes_vary=any(cut.varies for cut in record.cuts),
        is_upper_bound=judged.rests_on_a_bound,
    )


def _earlier_stage(judged: Judgement) -> Stage | None:
    """The first steps differ from each other anyway, as the optimizer makes its state."""
    mark = judged.shortage.mark if judged.shortage else None
    if mark is None or mark.phase not in TRAINING or mark.step < _FIRST_STEPS or judged.projected:
        return None
    marks = judged.timeline.record.marks
    inputs = [prod(other.input) for other in marks if other.site == mark.site and other.step < mark.step]
    if inputs and prod(mark.input) > max(inputs):  # the same training has only met a larger batch
        return None
    return Stage(mark.step, judged.timeline.most_before(mark.step))


def _high_point(mark: Mark, alive: list[Alive], rows: int) -> HighPoint:
    holdings = tuple(
        Holding(
            bytes=found.size * count,
            role=found.role if found.role in ROLES else "other",
            count=count,
            site=found.origin.site,
            module=found.origin.module,
            operation=found.origin.operation,
            shape=found.origin.shape,
            dtype=found.origin.dtype,
            is_piled_up=found.is_projected or found.origin.operation == _SKIPPED or is_gathered(found, rows),
        )
        for found, count in Counter(alive).items()
    )
    return HighPoint(holdings, mark.phase, mark.site, mark.input, mark.keeps_graph)


def evaluated_rows(record: Record) -> int:
    return max((mark.input[0] for mark in record.marks if mark.phase == "evaluation" and mark.input), default=0)


def is_gathered(found: Alive, rows: int) -> bool:
    """Whether it is the outputs of many batches of evaluation, each of so many rows, joined outside the model."""
    origin = found.origin
    is_joined = origin.operation in _JOINS and not origin.module and found.role in ("activations", "other")
    return is_joined and rows > 0 and bool(origin.shape) and origin.shape[0] >= _MANY_BATCHES * rows


def _doubled_state(timeline: Timeline) -> int:
    record = timeline.record
    marks, state, at_start = iter(record.marks), 0, 0
    for key in record.trace:
        if not key:
            if next(marks).phase == "backward":
                at_start = state
            continue
        block = record.blocks[abs(key) - 1]
        if block.role in STATE and block.device == timeline.device:
            state += block.size if key > 0 else -block.size
    extra = timeline.most_state - at_start
    return extra if 2 * extra > at_start > 0 else 0
