"""How long a job would take. Its field names are the JSON's, and every figure in it is simulated."""

from msgspec import Struct

from oomph.model.report import Verdict
from oomph.model.site import Site


class Wait(Struct, frozen=True):
    """A loader that is slower than the card would be."""

    site: Site | None
    step_seconds: float  # measured on the machine that made the plan, and shared among its workers
    workers: int


class Time(Struct, frozen=True):
    step_seconds: float  # one update in the steady state, without waiting for input
    low_seconds: float
    high_seconds: float
    total_seconds: float | None  # all the updates. None if the job has no known end
    by_kind: dict[str, float] = {}  # the seconds of one update, largest first
    doubts: tuple[str, ...] = ()  # what has widened the range
    wait: Wait | None = None
    price: float | None = None  # of all the updates, at the hourly rate that was given


class CardRow(Struct, frozen=True):
    """One of the common cards, where none was named."""

    name: str
    verdict: Verdict
    step_seconds: float | None = None
    total_seconds: float | None = None
