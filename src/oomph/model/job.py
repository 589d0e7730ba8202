"""What is known of a job, apart from its memory. A source leaves what it cannot tell as None, and never guesses."""

from typing import Literal

from msgspec import Struct

from oomph.model.device import Device
from oomph.model.knob import Knob, Setting


class Training(Struct, frozen=True, omit_defaults=True):
    """How the job trains, and what it has on already."""

    batch: int | None = None  # rows in one pass
    input_shape: tuple[int, ...] = ()  # of the largest that the model was given
    input_kind: Literal["image", "sequence", "other"] | None = None
    evaluation_batch: int | None = None
    updates: int | None = None  # in the whole job
    passes_per_update: int | None = None
    precision: str | None = None  # what the forward pass computes in: "float32", "bfloat16" or "float16"
    is_checkpointed: bool | None = None
    optimizer: str | None = None  # its class's name
    row_coupling: tuple[str, ...] | None = None  # what makes one row's gradient depend on another's, in words
    draws_randomly: bool | None = None  # within a pass, as dropout does


class Job(Struct, frozen=True, omit_defaults=True):
    framework: str | None = None
    stacks: tuple[str, ...] = ()  # those that advice can be written for, most specific first
    versions: dict[str, str] = {}  # of the libraries that it imported
    card: Device | None = None
    command: tuple[str, ...] | None = None  # known only of a job that oomph ran; empty for one watched from inside
    script: str | None = None
    in_notebook: bool = False
    windows: bool = False
    training: Training = Training()
    knobs: tuple[Knob, ...] = ()  # the likeliest of each setting first
    allocator_setting: str | None = None  # the one that this version of PyTorch offers against fragmentation
    image_side: int | None = None  # that a log mentions
    graph_building_code: str | None = None  # quoted code that builds an operation inside Session.run

    @property
    def is_watched(self) -> bool:
        return self.command is not None

    def knobs_for(self, setting: Setting) -> list[Knob]:
        return [knob for knob in self.knobs if knob.setting is setting]
