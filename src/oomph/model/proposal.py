"""A change, worked out for one job."""

from enum import IntEnum

from msgspec import Struct

from oomph.model.edit import Edit
from oomph.model.memory import Memory
from oomph.model.report import Results


class Loss(IntEnum):
    """What a change gives up. It ranks changes of one grade."""

    NOTHING = 0  # that is meant to matter, such as which random numbers are drawn
    BATCH = 1
    INPUT = 2
    TRAINING = 3  # the optimizer, the weights' precision, or which of them train
    MODEL = 4


class Proposal(Struct, frozen=True):
    slug: str
    summary: str  # in the user's own flags and names, where there is an edit
    results: Results  # the best that it can earn. A trial may lower it
    cost: str = ""  # in compute, inferred
    edit: Edit | None = None  # None where the job's files are not at hand, or no safe edit is known
    example: str | None = None  # code that shows the idea, for want of an edit. It is never the fix
    memory: Memory | None = None  # as it would be, worked out from the trace
    saves_bytes: int | None = None
    caveats: tuple[str, ...] = ()
    loss: Loss = Loss.NOTHING
