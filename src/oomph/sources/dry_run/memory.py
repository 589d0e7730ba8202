"""What a dry run shows of one device's memory."""

from collections import Counter

from msgspec.structs import replace

from oomph.model.dry_run import Mark
from oomph.model.memory import STATE, HighPoint, Holding, Memory
from oomph.model.report import ROLES
from oomph.simulate.judgement import Judgement
from oomph.simulate.timeline import Alive, Timeline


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
    holdings = []
    for (size, role, origin, is_projected), count in Counter(alive).items():
        holding = Holding(size * count, role if role in ROLES else "other", count, origin.site, origin.module)
        holdings.append(
            replace(
                holding, operation=origin.operation, shape=origin.shape, dtype=origin.dtype, is_projected=is_projected
            )
        )
    return HighPoint(tuple(holdings), mark.phase, mark.site, mark.input, mark.keeps_graph)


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
