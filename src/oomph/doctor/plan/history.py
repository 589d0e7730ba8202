"""Each device's tensors over a dry run, by role and phase."""

from collections.abc import Iterator, Sequence

from oomph.doctor.thinning import MOST_HISTORIES, Stack, points_for_each
from oomph.model.report import ROLES, History, Level, Series, Span
from oomph.simulate.judgement import Judgement

_PROJECTED = "growth in skipped steps (inferred)"
_MOST_SPANS = 400


def histories_of(fits: Sequence[Judgement], judged: Judgement) -> tuple[History, ...]:
    """The device that the verdict is about comes first."""
    shown = [judged, *(fit for fit in fits if fit is not judged)][:MOST_HISTORIES]
    return tuple(_history(fit, len(shown)) for fit in shown if fit.timeline.peak)


def _history(fit: Judgement, devices: int) -> History:
    timeline, record = fit.timeline, fit.timeline.record
    changes: list[tuple[str, int]] = []
    spans: list[Span] = []
    for key, change, mark in timeline.changes():
        if not spans or (spans[-1].phase, spans[-1].step) != (mark.phase, mark.step):
            spans.append(Span(max(len(changes) - 1, 0), mark.phase, mark.step))
        role = record.blocks[key - 1].role
        changes.append((_PROJECTED if key in record.projections else role if role in ROLES else "other", change))
    stack = Stack(changes, (*ROLES, _PROJECTED), points_for_each(devices))
    # Where the card makes the allocator give back its cache, what it would hold with no limit is not what happens.
    reserved = timeline.reserved_after if timeline.reserved <= fit.room else []
    name = "Tensors" if not fit.is_gpu else "GPU tensors" if devices == 1 else f"Tensors on cuda:{timeline.device}"
    return History(
        name=name if record.rank is None or devices == 1 else f"{name}, rank {record.rank}",
        basis="simulated",
        unit="event",
        at=stack.at,
        layers=stack.layers,
        lines=(Series("reserved by the allocator", tuple(reserved[index] for index in stack.kept)),)
        if reserved
        else (),
        phases=tuple(Span(stack.positions[s.start], s.phase, s.step) for s in spans)
        if len(spans) <= _MOST_SPANS
        else (),
        limits=tuple(_limits(fit)),
    )


def _limits(fit: Judgement) -> Iterator[Level]:
    yield Level("the card" if fit.is_gpu else "the limit", fit.memory, "static")
    if 0 < fit.room < fit.memory:
        yield Level("room for tensors", fit.room, "inferred")
