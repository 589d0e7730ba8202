"""The answer of `oomph fit`. Its field names are the JSON's. Every peak in it is simulated, by a dry run."""

from msgspec import Struct

from oomph.model.device import Device
from oomph.model.report import Report, Results, Verdict


class Figures(Struct, frozen=True):
    """A peak, on the fullest device. On the CPU, `total_bytes` is the tensors alone."""

    tensor_bytes: int
    total_bytes: int
    low_bytes: int
    high_bytes: int


class Trial(Struct, frozen=True):
    """One dry run. The job as it stands has no knob; a what-if has a knob, and perhaps no value."""

    knob: str | None
    value: int | float | None  # of the first, where several settings move together
    verdict: Verdict  # fits only with headroom, and only if nothing was in doubt
    peak: Figures | None  # None if the job failed or was stopped
    why: str | None = None  # it failed, or was in doubt
    beside: tuple[str, ...] = ()  # other changes that were in force


class Knob(Struct, frozen=True):
    """A setting of the job's own, or several that move together."""

    name: str
    kind: str  # batch, evaluation-batch, size, model, switch or other
    value: int | float | None  # as the job stands
    moves_memory: bool | None = None  # None if it was not tried
    largest: int | float | None = None  # that was shown to fit


class Option(Struct, frozen=True):
    """One way to make the job fit. With `diff` or `code`, its command is for after that edit."""

    slug: str
    summary: str
    results: Results
    cost: str  # in compute, inferred
    verified: bool  # a dry run of exactly this change fits
    peak: Figures
    command: tuple[str, ...] | None = None
    diff: str | None = None
    code: str | None = None
    caveats: tuple[str, ...] = ()
    slowdown: float | None = None  # simulated: its time for each example, over that of the job as it stands

    @property
    def time_taken(self) -> str | None:
        if self.slowdown is None:
            return None
        if round(self.slowdown, 1) == 1:
            return "Each example takes about as long (simulated)."
        return f"Each example takes {self.slowdown:.2g} times as long (simulated)."


class Change(Struct, frozen=True):
    """The least harmful option that needs no edit."""

    command: tuple[str, ...]
    results: Results
    verified: bool


class Search(Struct, frozen=True):
    command: tuple[str, ...]
    device: Device | None
    limit_bytes: int | None  # about what `high_bytes` can be: the device, less headroom or what is out of reach
    knobs: tuple[Knob, ...] = ()
    trials: tuple[Trial, ...] = ()
    options: tuple[Option, ...] = ()  # the least harmful first
    floor: Figures | None = None  # when nothing fits: the least that any trial needed
    smallest_card: str | None = None  # of the common ones, for the job as it stands
    error: str | None = None  # the job's own traceback or last output
    is_guards_error: bool = False  # the write guard caused it
    as_it_stands: str = ""  # the summary of its plan


class FitReport(Report, frozen=True, kw_only=True):
    """`peak` and `findings` are of the job as it stands; `histories`, of the first option if that is verified."""

    change: Change | None = None
    fit: Search
