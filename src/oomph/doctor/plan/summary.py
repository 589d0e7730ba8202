"""A plan's verdict, in a sentence."""

from oomph.model.device import Device
from oomph.model.report import Verdict
from oomph.model.site import at
from oomph.model.units import format_bytes
from oomph.model.words import DURING
from oomph.simulate.judgement import Judgement


def summary_of(verdict: Verdict, judged: Judgement, card: Device, doubts: list[str], is_least: bool) -> str:
    size = format_bytes(card.memory_bytes)
    target = f"the {size} of {card.name}" if card.source else size
    record = judged.timeline.record
    is_capped = judged.allowed < judged.memory - judged.context and record.fraction_site is not None
    outside = judged.context if is_capped else 0  # a cap is on the allocator alone
    if is_capped:
        target = f"its own cap of {format_bytes(judged.allowed)} ({record.fraction_site}), out of {target}"
    elif judged.timeline.is_bfc and judged.is_gpu:
        target += f", where the allocator can have {format_bytes(max(judged.room, 0))}"
    need = f"{format_bytes(judged.total - outside)} {DURING[judged.timeline.mark.phase]}"
    if verdict == "fits" and record.catching and record.catching.attempts:
        return f"Fits: the job runs out of memory, lowers its own needs, and then peaks at {need}, within {target}"
    if verdict == "fits":
        return f"Fits: the job peaks at {need}, within {target}"
    if verdict == "does-not-fit":
        return f"Does not fit: the job needs {'at least ' if is_least or doubts else ''}{need}, against {target}"
    if doubts:
        return f"Cannot tell: {doubts[0]}"
    between = f"between {format_bytes(max(judged.low - outside, 0))} and {format_bytes(judged.high - outside)}"
    if judged.rests_on_a_bound:
        first = next(note for note in record.notes if note.kind == "shape")
        between += f", as the values{at(first.site)} decide"
    return f"Cannot tell: the job needs {between}, against {target}"
