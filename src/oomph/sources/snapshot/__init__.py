"""A PyTorch memory snapshot as Evidence."""

from oomph.model.evidence import Evidence
from oomph.model.failure import Facts
from oomph.model.job import Job
from oomph.model.site import Frame
from oomph.model.symptom import Sign, Symptom
from oomph.model.units import format_bytes
from oomph.sources.snapshot.calls import Stacks
from oomph.sources.snapshot.replay import Replay


def evidence_of(replay: Replay, stacks: Stacks) -> Evidence:
    """Of a device that refused a request. A snapshot knows no roles, so its tensors say nothing of the cause."""
    assert replay.refusal
    entry, event, reserved, is_survived = replay.refusal
    in_use = replay.totals[event - 1] if event else 0
    symptom = Symptom(
        Sign.ALLOCATION_FAILED,
        f"The allocator could not find {format_bytes(entry.size)}",
        facts=Facts(entry.size, in_use_bytes=in_use, reserved_bytes=reserved, free_bytes=entry.device_free),
        device=f"cuda:{replay.device}",
        stack=tuple(Frame(site, is_library=False) for site in stacks.calls(entry.frames)),
        survived=is_survived,
    )
    return Evidence("the snapshot", Job("pytorch", ("torch",)), (symptom,))
