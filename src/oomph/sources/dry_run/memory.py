"""What a dry run shows of one device's memory."""

from collections import Counter

from oomph.model.dry_run import Mark
from oomph.model.memory import STATE, HighPoint, Holding, Memory
from oomph.model.report import ROLES
from oomph.simulate.judgement import Judgement
from oomph.simulate.timeline import Alive, Timeline

_JOINS = ("cat", "new_full")
_MANY_BATCHES = 8


def memory_of(judged: Judgement) -> Memory:
    timeline, record = judged.timeline, judged.timeline.record
    is_capped = judged.allowed < judged.memory
    return Memory(
        basis="simulated",
        high_points=tuple(_high_point(mark, alive) for mark, alive in timeline.high_points()),
        room=judged.room,
        safe_room=judged.safe_room,
        packed_room=judged.packed_room,
        room_without_cap=judged.room_uncapped(judged.context) if is_capped else None,
        cap_site=record.fraction_site,
        total_bytes=judged.total,
        doubled_state=_doubled_state(timeline) if record.compiler else 0,
        is_in_ram=not judged.is_gpu,
        shapes_vary=any(cut.varies for cut in record.cuts),
        is_upper_bound=judged.rests_on_a_bound,
    )


def _high_point(mark: Mark, alive: list[Alive]) -> HighPoint:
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
            is_piled_up=found.is_projected or is_gathered(found, mark),
        )
        for found, count in Counter(alive).items()
    )
    return HighPoint(holdings, mark.phase, mark.site, mark.input, mark.keeps_graph)


def is_gathered(found: Alive, mark: Mark) -> bool:
    """Whether it is the outputs of an evaluation's many batches, joined."""
    shape = found.origin.shape
    if mark.phase != "evaluation" or found.origin.operation not in _JOINS or not shape or not mark.input:
        return False
    return found.role == "activations" and shape[0] >= _MANY_BATCHES * mark.input[0] and not found.origin.module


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
