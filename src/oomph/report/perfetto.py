"""A recording in the JSON trace format that Perfetto and chrome://tracing open."""

import json
from collections.abc import Iterator

from oomph.masks import mask
from oomph.model.events import Census, Exit, NonFinite, Raised, Sample, Usage
from oomph.model.recording import ProcessStream, Recording

_COUNTERS = {
    "resident": "RAM, resident",
    "heap": "RAM, heap",
    "device": "GPU, tensors",
    "device_peak": "GPU, peak of tensors",
    "device_reserved": "GPU, reserved",
}

_Event = dict[str, object]


def to_perfetto(recording: Recording) -> str:
    recording = mask(recording)  # an earlier release recorded secrets as they stood
    events = [
        *_from_outside(recording),
        *(event for stream in recording.processes for event in _own(stream, recording)),
    ]
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}, separators=(",", ":")) + "\n"


def _event(recording: Recording, kind: str, name: str, pid: int, time: float, **arguments: object) -> _Event:
    """`kind` is C for a counter, i for an instant, and M for a name."""
    microseconds = max(round((time - recording.run.time) * 1e6), 0)
    scope = {"s": "p" if pid else "g"} if kind == "i" else {}
    return {"ph": kind, "name": name, "pid": pid, "tid": pid, "ts": microseconds, "args": arguments, **scope}


def _from_outside(recording: Recording) -> Iterator[_Event]:
    for usage in recording.launcher.all(Usage):
        for process in usage.processes:
            yield _event(recording, "C", "RAM, proportional", process.pid, usage.time, bytes=process.memory)
            if process.device is not None:
                yield _event(recording, "C", "GPU, in all", process.pid, usage.time, bytes=process.device)
    for exit in recording.launcher.all(Exit):
        yield _event(recording, "i", "exit", 0, exit.time, status=exit.status)


def _own(stream: ProcessStream, recording: Recording) -> Iterator[_Event]:
    """Only samples carry the time, so any other event takes that of the sample before it."""
    pid, time = stream.process.pid, recording.run.time
    yield _event(recording, "M", "process_name", pid, time) | {"args": {"name": stream.name}}
    for event in stream.events:
        if isinstance(event, Sample):
            time = event.time
            yield _event(recording, "C", "Progress", pid, time, steps=event.step)
            for field, name in _COUNTERS.items():
                if getattr(event, field) is not None:
                    yield _event(recording, "C", name, pid, time, bytes=getattr(event, field))
        elif isinstance(event, Census):
            for holder in (holder for holder in event.holders if holder.bytes):
                name = f"Held by {holder.name}" + (f" ({holder.site})" if holder.site else "")
                yield _event(recording, "C", name, pid, time, bytes=holder.bytes)
        elif isinstance(event, NonFinite):
            yield _event(recording, "i", f"NaN or infinity in the {event.what}", pid, time, step=event.step)
        elif isinstance(event, Raised):
            yield _event(recording, "i", "exception", pid, time, step=event.step, text=event.text)
