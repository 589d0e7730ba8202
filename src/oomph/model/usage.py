"""How a job used its libraries, as a dry run saw it: the user's own calls, and the variables around a pass."""

from typing import Literal

from msgspec import Struct

from oomph.model.operations import Plain
from oomph.model.site import Site

# How a loss is made from its rows. A share is a sum over these rows, divided by a count for the whole update.
Reduction = Literal["mean", "sum", "share"]


class Invocation(Struct, frozen=True, omit_defaults=True):
    """A call into a library that really ran, at the user's innermost line."""

    role: str  # such as "optimizer", "step", "training-arguments" or "fit"
    name: str  # of the class or function that was called
    site: Site
    is_direct: bool = False  # that line made the call itself, and not by way of a library
    end: tuple[int, int] | None = None  # the line and column at which the call ends. Python 3.11 and later tell
    values: dict[str, Plain] = {}  # of the parameters that matter. One that this version lacks is absent


class Variable(Struct, frozen=True, omit_defaults=True):
    """One of the user's. A mapping or a sequence is named only if it holds nothing but tensors."""

    kind: Literal["tensor", "mapping", "sequence", "weights", "number", "holder"]  # a holder has tensors among more
    shapes: tuple[tuple[int, ...], ...] = ()
    is_float: bool = False
    has_graph: bool = False
    number: int | None = None
    reduction: Reduction | None = None  # if it is a total over the batch's rows
    row_axis: int | None = None  # if it has results for each row, in their order


class Pass(Struct, frozen=True, omit_defaults=True):
    """The lines of one function, from the one that first calls a model to the one that calls backward."""

    model: Invocation  # direct if the function calls the model itself
    backward: Invocation
    input_shape: tuple[int, ...]
    before: dict[str, Variable] = {}  # as the model is called
    after: dict[str, Variable] = {}  # as backward is


class Loading(Struct, frozen=True):
    """The least that one loader really took to make a batch."""

    site: Site | None
    batch_size: int | None
    workers: int
    seconds: float
    batches: int  # that were timed


class Usage(Struct, frozen=True, omit_defaults=True):
    versions: dict[str, str] = {}
    installed: tuple[str, ...] = ()  # of the libraries that a fix may bring in
    variables: dict[str, str] = {}  # the allocators' own, from the environment, as the job ended
    variables_set_in_code: tuple[str, ...] = ()
    invocations: tuple[Invocation, ...] = ()
    passes: tuple[Pass, ...] = ()
    passes_per_update: int | None = None
    loader_batches: dict[str, int] = {}  # the batch size of the loader that fed "training", and "evaluation"
    recomputes: bool | None = None
    ignores_labels: bool | None = None  # a class loss was given its ignore_index. None if it may be, in other batches
    updates_buffers: bool = False  # or counters, in a forward pass, other than by batch norm
    draws_in_python: bool = False  # in a forward pass, from the streams of `random` or NumPy
    schedule: tuple[tuple[int, float], ...] = ()  # at each of the first updates: the schedulers' steps, and the rate
    is_on_cpu: bool = False
    tf32: tuple[bool, bool] = (False, True)  # whether products, and convolutions, may round float32 to it
    loadings: tuple[Loading, ...] = ()
