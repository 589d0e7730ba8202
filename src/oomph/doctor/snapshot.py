"""A PyTorch memory snapshot to a report. A failed request in it meets the same rules as a log's."""

from collections import Counter
from itertools import groupby

from msgspec.structs import replace

from oomph.doctor.failures import explain
from oomph.doctor.thinning import MOST_HISTORIES, Stack, points_for_each
from oomph.model.parts import merged, short
from oomph.model.report import History, LineBytes, Moment, Part, Peak, Report, Series
from oomph.model.snapshot import Snapshot
from oomph.model.units import format_bytes
from oomph.sources.snapshot import evidence_of
from oomph.sources.snapshot.calls import ReadLines, Stacks
from oomph.sources.snapshot.replay import Replay

_MOST_LINES, _MOST_LAYERS, _MOST_CALLS = 10, 5, 5
_RECORD_HISTORY = "Call torch.cuda.memory._record_memory_history() before the job starts."


def report_on(snapshot: Snapshot, read_lines: ReadLines) -> Report:
    """Of the device that ran out, or else of the fullest."""
    traces = dict(enumerate(snapshot.device_traces))
    devices = {segment.device for segment in snapshot.segments} | {device for device in traces if traces[device]}
    replays = [
        Replay(device, [segment for segment in snapshot.segments if segment.device == device], traces.get(device, []))
        for device in sorted(devices)[:MOST_HISTORIES]
    ]
    replays = sorted((r for r in replays if r.peak or r.refusal), key=lambda r: (not r.refusal, -r.peak))
    if not replays:
        summary = "Cannot tell: the snapshot holds no tensor"
        return Report(command="report", verdict="cannot-tell", summary=summary, notes=(_RECORD_HISTORY,))
    main, stacks = replays[0], Stacks(read_lines)
    peak = _peak(main, stacks)
    size = f"{format_bytes(main.peak)} of tensors on cuda:{main.device}"
    notes = [
        "Sizes are measured, as they were requested. A snapshot has no steps to judge a leak by, nor the card's size."
    ]
    if main.refusal:
        report = explain([evidence_of(main, stacks)])
    elif not main.has_trace:
        summary = f"Cannot tell the peak: the snapshot has no history. When it was taken, there were {size}"
        report = Report(command="report", verdict="cannot-tell", summary=summary)
    elif not main.adds_up:
        summary = "Cannot tell: the snapshot's history does not lead to its final state, so entries are missing"
        report = Report(command="report", verdict="cannot-tell", summary=summary)
    else:
        summary = (
            f"No failed request in the snapshot. Its peak is {size}, and {format_bytes(main.most_reserved)} reserved"
        )
        report = Report(command="report", verdict="ok", summary=summary)
    if unplaced := sum(part.bytes for part in peak.parts if not part.site):
        notes.append(
            f"{format_bytes(unplaced)} of the peak has no line of yours: it was made in a backward pass, or before "
            "the history began."
        )
    traced = [replay for replay in replays if replay.has_trace and replay.peak]
    return replace(
        report,
        command="report",
        peak=peak,
        notes=(*report.notes, *notes, *([] if main.has_trace else [_RECORD_HISTORY])),
        histories=tuple(_history(replay, stacks, points_for_each(len(traced))) for replay in traced),
    )


def _peak(replay: Replay, stacks: Stacks) -> Peak:
    parts, lines = [], Counter[tuple[str, int]]()
    for tensor in replay.alive_at_peak():
        calls = stacks.calls(tensor.frames)
        names = [name or "" for name, _ in groupby(call.function for call in calls) if name != "<module>"]
        path = (*names[:-1][: _MOST_CALLS - 1], *names[-1:])
        parts.append(Part(tensor.size, path, calls[-1] if calls else None))
        lines.update({(call.file, call.line): tensor.size for call in calls[-1:]})
    by_line = tuple(LineBytes(*place, size) for place, size in lines.most_common(_MOST_LINES))
    return Peak(replay.peak, {}, by_line, reserved_bytes=replay.most_reserved, parts=merged(parts))


def _history(replay: Replay, stacks: Stacks, most: int) -> History:
    """A snapshot knows no roles, so the layers are the lines that hold the most at the peak."""
    sites = [next(reversed(stacks.calls(tensor.frames)), None) for tensor in replay.tensors]
    largest = _peak(replay, stacks).by_line[:_MOST_LAYERS]
    places = {(line.file, line.line) for line in largest}
    names = [short(site) if site and (site.file, site.line) in places else "other" for site in sites]
    changes = [(names[event.tensor], event.change) for event in replay.events]
    stack = Stack(changes, dict.fromkeys(["other", *names]), most, start=max(replay.early - 1, 0))
    return History(
        name=f"Tensors on cuda:{replay.device}",
        basis="measured",
        unit="event",
        at=stack.at,
        layers=stack.layers,
        lines=(Series("reserved by the allocator", tuple(replay.events[index].reserved for index in stack.kept)),),
        moments=(Moment(stack.positions[max(replay.refusal.event - 1, 0)], "out of memory"),) if replay.refusal else (),
    )
