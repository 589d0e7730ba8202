"""The operations of each distinct step of a dry run: their kinds, shapes and types, and who feeds whom.

In PyTorch a step ends with an update, or when a model that has done its part is called again, as in evaluation and
between the batches whose gradients accumulate. In TensorFlow and JAX it is one run of a program.
"""

from typing import Literal

from msgspec import Struct

from oomph.model.failure import Phase
from oomph.model.site import Site

Plain = bool | int | float | str | None


class Operand(Struct, frozen=True, array_like=True):
    shape: tuple[int, ...]
    dtype: str
    # In elements. PyTorch's views are no operations, so only these show that a result was transposed or sliced.
    strides: tuple[int, ...] | None = None


class Call(Struct, frozen=True, array_like=True):
    """What an operation does, wherever it stands."""

    kind: str  # the framework's own name for it
    inputs: tuple[Operand, ...]
    results: tuple[Operand, ...]  # with those inputs that it changes in place
    settings: dict[str, Plain | tuple[Plain, ...]]  # its other arguments, such as axes and strides
    is_pointwise: bool = False  # as PyTorch tags it


class Context(Struct, frozen=True, array_like=True):
    site: Site | None
    module: str
    phase: Phase
    device: int  # -1 for the host
    repeats: int = 1  # the turns of the compiled loops around it, or 0 if values decide that


class Source(Struct, frozen=True, array_like=True, gc=False):
    """The last operation that wrote to an input's memory."""

    producer: int | None  # an index into the step's operations. None for what was there before the step
    position: int  # among the producer's results, or else among the step's `given`
    offset: int = 0  # in elements, at which a view begins. Not kept for what is given, such as a slice of a data set


class Operation(Struct, frozen=True, array_like=True, gc=False):
    call: int  # an index into the calls
    context: int  # and into the contexts
    sources: tuple[Source, ...]  # of each of the call's inputs
    blocks: tuple[int, ...]  # each result's key in the record's trace, which gives its life. 0 if that is not known


class Given(Struct, frozen=True, array_like=True, gc=False):
    """A tensor that was there before the step."""

    role: str
    device: int


class Landmark(Struct, frozen=True, array_like=True):
    """A tensor with a meaning that its operations do not show.

    It is a model's input, the loss, a stack's count of the items in a whole update, or a variable at backward.
    """

    kind: Literal["input", "loss", "count", "variable"]
    name: str
    after: int  # so many of the step's operations
    operand: Operand
    source: Source


class Step(Struct, frozen=True):
    operations: list[Operation]  # each after those that feed it
    given: list[Given]
    first_step: int  # how many optimizer steps came before it
    times: int  # that it really ran
    is_whole: bool  # false if it was too long, and only its start is kept
    landmarks: list[Landmark] = []


class Operations(Struct, frozen=True):
    calls: list[Call] = []
    contexts: list[Context] = []
    steps: list[Step] = []
    left_out: int = 0  # runs of steps that were not kept, mostly ones that differ from a kept one only in sizes
