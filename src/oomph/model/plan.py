"""The answer of `oomph plan`. Its field names are the JSON's."""

from msgspec import Struct

from oomph.model.device import Device
from oomph.model.dry_run import HostBuffer
from oomph.model.failure import Phase
from oomph.model.report import Report
from oomph.model.site import Site
from oomph.model.time import CardRow, Time


class PhasePeak(Struct, frozen=True):
    phase: Phase
    tensor_bytes: int
    site: Site | None


class DeviceFigures(Struct, frozen=True):
    """One GPU, as one process uses it."""

    rank: int | None
    device: int
    verdict: str
    tensor_bytes: int
    reserved_bytes: int
    total_bytes: int
    low_bytes: int
    high_bytes: int

    @property
    def name(self) -> str:
        return f"cuda:{self.device}" if self.rank is None else f"Rank {self.rank}"


class Lines(Struct, frozen=True):
    file: str
    line: int
    last_line: int
    may_run: bool
    cell: int | None = None


class MadeUp(Struct, frozen=True):
    steers: str
    what: str
    site: Site | None


class CutLoop(Struct, frozen=True):
    site: Site | None
    turns_run: int | None
    turns: int | None


class Host(Struct, frozen=True):
    """The machine's RAM, for the process that takes the most."""

    resident_bytes: int  # measured: the framework, and the data that the job loaded
    tensor_bytes: int  # simulated: tensors that would be in RAM besides
    total_bytes: int
    site: Site | None
    buffers: tuple[HostBuffer, ...] = ()  # inferred, largest first
    ranks: int = 1
    all_ranks_bytes: int = 0  # they need their RAM at the same time

    @property
    def large_buffers(self) -> list[HostBuffer]:
        return [buffer for buffer in self.buffers if buffer.bytes * 20 > self.total_bytes]


class Plan(Struct, frozen=True):
    command: tuple[str, ...]
    device: Device | None
    steps_run: int = 0
    steps: int = 0
    runs_out_at_step: int | None = None
    doubts: tuple[str, ...] = ()  # any one of them rules out "fits"
    phases: tuple[PhasePeak, ...] = ()
    devices: tuple[DeviceFigures, ...] = ()
    cut_loops: tuple[CutLoop, ...] = ()
    unreached: tuple[Lines, ...] = ()
    made_up: tuple[MadeUp, ...] = ()
    fits_on: tuple[str, ...] = ()
    error: str | None = None  # the job's own traceback or last output
    is_guards_error: bool = False  # the write guard caused it
    saving_fails_at_step: int | None = None  # because the graph has grown too large
    host: Host | None = None
    framework: str | None = None  # with its version
    cards: tuple[CardRow, ...] = ()
    untimed: str | None = None  # why there is no time


class PlanReport(Report, frozen=True, kw_only=True):
    time: Time | None = None
    plan: Plan
