"""One symptom, with the rest of its Evidence. Causes and changes both read this."""

import shlex

from oomph.clues.phase import phase_of
from oomph.clues.tensors import batch_of, image_of, role_of, sides_of
from oomph.model.evidence import Evidence
from oomph.model.memory import TRAINING
from oomph.model.site import Site, user_site
from oomph.model.symptom import Sign, Symptom

# By then every tensor of an ordinary step has been allocated many times over.
_SETTLED = {"step": 20, "epoch": 2}
LARGEST_TRAINING_BATCH = 2048
IN_RAM = (
    Sign.HOST_ALLOCATION_FAILED,
    Sign.PINNING_FAILED,
    Sign.COMMIT_LIMIT,
    Sign.RAM_EXCEEDED,
    Sign.OOM_KILLED,
    Sign.LIMIT_KILLED,
    Sign.KILLED,
)


class Case:
    def __init__(self, symptom: Symptom, evidence: Evidence) -> None:
        self.symptom, self.evidence = symptom, evidence
        self.facts, self.job, self.memory = symptom.facts, evidence.job, evidence.memory
        self.others = tuple(other for other in evidence.symptoms if other is not symptom)
        self.phase = symptom.phase or phase_of(symptom)
        self.role = None if self.is_traced else role_of(symptom, self.phase)

    @property
    def is_traced(self) -> bool:
        """Whether every tensor of the whole job is known, with nothing else on the card."""
        return self.memory is not None and self.memory.room is not None

    @property
    def room(self) -> int | None:
        """For tensors."""
        return self.memory.room if self.memory and self.is_traced else self.facts.capacity_bytes

    @property
    def site(self) -> Site | None:
        """An operation's own line says the most, except where the fault is in how much was fed to it."""
        called, defined = user_site(self.symptom.stack), user_site(self.symptom.definition)
        is_about_the_feed = self.phase == "evaluation" or self.symptom.sign is Sign.COPY_FAILED
        # A whole definition ends inside the framework; a cut one stops at some caller.
        is_whole = len(self.symptom.definition) == 1 or any(f.is_library for f in self.symptom.definition[-1:])
        return (defined or called) if is_whole and not is_about_the_feed else (called or defined)

    @property
    def is_late(self) -> bool:
        progress = self.symptom.progress
        return progress is not None and progress.number >= _SETTLED[progress.unit] and self.phase != "setup"

    @property
    def calls(self) -> str:
        """The files, functions and code of the failing call's stack, to search."""
        return " ".join(f"{frame.site.file} {frame.site.function} {frame.site.code}" for frame in self.symptom.stack)

    @property
    def is_on_card(self) -> bool:
        """Else it is the machine's RAM that is short."""
        return self.symptom.sign not in IN_RAM and self.symptom.device != "CPU"

    @property
    def may_be_windows_limit(self) -> bool:
        """The card had room and no cap is named. On Windows its memory also counts against RAM and the page file."""
        return self.job.windows and not self.facts.allowed_bytes and bool(self.facts.free_bytes)

    @property
    def is_on_cuda(self) -> bool:
        return self.is_on_card and self.symptom.device not in ("MPS", "TPU", "XPU")

    @property
    def batch(self) -> int | None:
        """As it was seen, or else as the failed tensor suggests."""
        return self.job.training.batch or batch_of(self.facts.shape, self.role)

    @property
    def image(self) -> tuple[int, int] | None:
        training = self.job.training
        if training.input_kind:
            return sides_of(training.input_shape) if training.input_kind == "image" else None
        return image_of(self.facts.shape, self.role)

    @property
    def is_whole_set(self) -> bool:
        """Whether the failed tensor holds more images than anybody trains on at once."""
        shape = self.facts.shape
        return len(shape or ()) == 4 and (batch_of(shape, self.role) or 0) > LARGEST_TRAINING_BATCH

    @property
    def is_after_training(self) -> bool:
        """Training went well, and the message does not say what failed then."""
        return self.is_late and self.symptom.inconclusive

    @property
    def is_short_in_evaluation(self) -> bool:
        if self.memory and self.is_traced:
            return self.memory.peak.phase == "evaluation" or self._overflows("evaluation")
        return self.phase == "evaluation" or self.is_whole_set or self.is_after_training

    @property
    def is_short_in_training(self) -> bool:
        """Both this and the one above can hold."""
        if self.memory and self.is_traced:
            return self.memory.peak.phase != "evaluation" or self._overflows(*TRAINING)
        return self.phase != "evaluation" and not self.is_after_training

    @property
    def is_cured_by_evaluating_less(self) -> bool:
        """Then training is best left as it is."""
        return self.is_traced and not self.is_short_in_training and (self.job.training.evaluation_batch or 1) > 1

    def _overflows(self, *phases: str) -> bool:
        return self.memory is not None and self.memory.most_in(*phases) > (self.memory.safe_room or 0)

    @property
    def command(self) -> str:
        return shlex.join(self.job.command or ("python", self.job.script or "train.py"))

    def also_shows(self, *signs: Sign) -> Symptom | None:
        return next((other for other in self.others if other.sign in signs), None)

    def speaks(self, *stacks: str) -> bool:
        return any(stack in self.job.stacks for stack in stacks)
