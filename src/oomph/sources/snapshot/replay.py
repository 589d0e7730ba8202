"""One device of a snapshot, replayed. Sizes are as requested, before the allocator rounds them."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from oomph.model.snapshot import Block, Entry, Segment

_FREES = ("free_requested", "free_completed", "free")  # a trace can be told to skip either of the first two
_RESERVING = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}


class Tensor(NamedTuple):
    size: int
    frames: Any


class Event(NamedTuple):
    tensor: int  # an index into the tensors
    change: int
    reserved: int  # after it


class Refusal(NamedTuple):
    entry: Entry
    event: int  # how many came before it
    reserved: int
    is_survived: bool


class Replay:
    """The first `early` tensors were there before the trace began, and come as events before all the others."""

    def __init__(self, device: int, segments: list[Segment], trace: list[Entry]) -> None:
        self.device = device
        at_end = dict(_alive_in(segments))
        before = _alive_before(trace, at_end)
        self.early, self.tensors = len(before), list(before.values())
        reserved = sum(segment.total_size for segment in segments)
        self.most_reserved = reserved = reserved - sum(_RESERVING.get(e.action, 0) * e.size for e in trace)
        self.events = [Event(index, tensor.size, reserved) for index, tensor in enumerate(self.tensors)]
        self.refusal: Refusal | None = None
        alive = {address: index for index, address in enumerate(before)}
        for entry in trace:
            reserved += _RESERVING.get(entry.action, 0) * entry.size
            self.most_reserved = max(self.most_reserved, reserved)
            if entry.action in (*_FREES, "alloc") and entry.addr in alive:
                index = alive.pop(entry.addr)
                self.events.append(Event(index, -self.tensors[index].size, reserved))
            if entry.action == "alloc":
                alive[entry.addr] = len(self.tensors)
                self.events.append(Event(len(self.tensors), entry.size, reserved))
                self.tensors.append(Tensor(entry.size, entry.frames))
                if self.refusal and not self.refusal.is_survived:
                    self.refusal = self.refusal._replace(is_survived=True)
            elif entry.action == "oom":
                self.refusal = Refusal(entry, len(self.events), reserved, False)
        self.has_trace = len(self.events) > self.early
        self.adds_up = alive.keys() == at_end.keys()
        self.totals = list(accumulate(event.change for event in self.events))
        self.peak = max(self.totals, default=0)

    def alive_at_peak(self) -> list[Tensor]:
        alive: set[int] = set()
        for event in self.events[: self.totals.index(self.peak) + 1] if self.events else ():
            alive ^= {event.tensor}
        return [self.tensors[index] for index in sorted(alive)]


def _alive_in(segments: list[Segment]) -> Iterator[tuple[int, Tensor]]:
    for segment in segments:
        address = segment.address
        for block in segment.blocks:
            if block.state == "active_allocated":
                yield address, Tensor(block.requested_size or block.size, _frames(block))
            address += block.size


def _frames(block: Block) -> Any:
    is_old = isinstance(block.history, list) and block.history and isinstance(block.history[0], dict)
    return block.history[0].get("frames") if is_old else block.frames


def _alive_before(trace: list[Entry], at_end: dict[int, Tensor]) -> dict[int, Tensor]:
    """What was freed before it was made, or is there at the end and was never made. A free has its own stack."""
    first: dict[int, Entry] = {}
    for entry in trace:
        if entry.action in (*_FREES, "alloc"):
            first.setdefault(entry.addr, entry)
    freed = {address: Tensor(entry.size, None) for address, entry in first.items() if entry.action != "alloc"}
    return {**{address: tensor for address, tensor in at_end.items() if address not in first}, **freed}
