"""A whole recording, as read."""

from typing import TypeVar

from msgspec import Struct

from oomph.model.discovery import Discovery
from oomph.model.events import Clock, End, Event, Process, Raised, Run, Sample, Settings

_E = TypeVar("_E", bound=Event)


class Stream(Struct, frozen=True):
    """One file's events, in order."""

    events: tuple[Event, ...]

    def all(self, kind: type[_E]) -> list[_E]:
        return [event for event in self.events if isinstance(event, kind)]

    def last(self, kind: type[_E]) -> _E | None:
        return next((event for event in reversed(self.events) if isinstance(event, kind)), None)

    def timed(self, kind: type[_E]) -> list[_E]:
        """Only those whose steps were counted by the latest clock."""
        start = max((index for index, event in enumerate(self.events) if isinstance(event, Clock)), default=0)
        return [event for event in self.events[start:] if isinstance(event, kind)]


class ProcessStream(Stream, frozen=True):
    process: Process

    @property
    def steps(self) -> int:
        counted = (event for event in self.timed(Event) if isinstance(event, Sample | End | Raised))
        return max((event.step for event in counted), default=0)

    @property
    def name(self) -> str:
        process = self.process
        role = (
            "loader worker" if process.is_worker else "process" if process.rank is None else f"rank {process.rank}, pid"
        )
        return f"{role} {process.pid}"


class Recording(Struct, frozen=True):
    run: Run
    launcher: Stream
    processes: tuple[ProcessStream, ...]
    damaged_lines: int = 0

    @property
    def discoveries(self) -> list[Discovery]:
        return [event.discovery for stream in self.processes if (event := stream.last(Settings))]
