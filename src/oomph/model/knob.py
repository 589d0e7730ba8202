"""What can be set in any job, and the places where one job sets it."""

import re
from enum import Enum

from msgspec import Struct

from oomph.model.edit import Edit, Splice, Text

HUNDREDTHS = 100

Value = bool | str | tuple[int, ...]


class Setting(Enum):
    """What a change asks a stack for. The comments give each one's value."""

    BATCH = "batch"  # rows in one pass
    MICRO_BATCHES = "micro-batches"  # passes that each present one is split into, with the same examples in an update
    ACCUMULATION = "accumulation"  # passes in one update
    EVALUATION_BATCH = "evaluation-batch"  # rows
    IMAGE_SIZE = "image-size"  # the longer side
    SEQUENCE_LENGTH = "sequence-length"  # tokens, frames or points
    MODEL_SIZE = "model-size"  # a width or a depth
    PRECISION = "precision"  # of the forward pass: "bfloat16" or "float16"
    WEIGHT_TYPE = "weight-type"  # the same
    CHECKPOINTING = "checkpointing"  # True
    OPTIMIZER = "optimizer"  # "adafactor" or "sgd"
    OPTIMIZER_IN_PLACE = "optimizer-in-place"  # True: the same optimizer, with no temporary copy of all the weights
    EVALUATION_WITHOUT_GRADIENTS = "evaluation-without-gradients"  # True
    PREDICTIONS_ON_HOST = "predictions-on-host"  # True: what evaluation gathers leaves the card after each batch
    MEMORY_CAP = "memory-cap"  # None: lifted
    GROWING_ALLOCATOR = "growing-allocator"  # True: the allocator that loses least between its pieces
    DONATION = "donation"  # True: a compiled step writes over its old state
    WORKERS = "workers"  # of the loader


class Place(Struct, frozen=True):
    """Where a value stands, or else where a flag for it would go."""

    text: Text
    start: int
    end: int
    lead: str = ""  # the flag that is absent
    gap: str = ""  # what comes before each of that flag's values; empty if it takes none
    form: str = ""  # how to write its numbers, if not as what stands here does: 513,513


class Knob(Struct, frozen=True):
    """One of a job's own flags, keys or constants, under the name that its user knows."""

    name: str
    value: Value
    place: Place
    help: str = ""
    choices: tuple[str, ...] = ()
    is_fraction: bool = False  # its value counts hundredths, so that it can be searched as a whole number
    setting: Setting | None = None  # what it seems to set, by its name, its help and its value

    def meant_by(self, number: int) -> int | float:
        return number / HUNDREDTHS if self.is_fraction else number

    def shown(self, value: Value) -> str:
        return " x ".join(str(self.meant_by(part)) for part in value) if isinstance(value, tuple) else str(value)

    def edit(self, value: Value) -> Edit:
        place = self.place
        written = _written(place, self.shown(value) if self.is_fraction else value)
        return Edit((Splice(place.text, place.start, place.end, written),))


def _written(place: Place, value: Value) -> str:
    parts = list(map(str, value)) if isinstance(value, tuple) else [str(value)]
    old = place.text.contents[place.start : place.end]
    if isinstance(value, tuple) and (old or place.form):
        parts = [re.sub(r"\d[\d_]*", lambda _: parts.pop(0), place.form or old)]
    if not old:
        return place.lead + "".join(place.gap + part for part in parts if place.gap)
    return parts[0].lower() if old.islower() else parts[0]
