"""Lightning's Trainer."""

from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks import knobs, pytorch
from oomph.stacks.base import Clues, Example, Stack
from oomph.stacks.calls import literal, only_call, together

_ACCUMULATION = "accumulate_grad_batches"
_SUMMED = "a summed loss, which Lightning divides by the number of micro-batches"

EXAMPLES: dict[str, Example] = {
    "accumulate-gradients": "DataLoader(dataset, batch_size=batch_size // $pieces)\n"
    "Trainer(accumulate_grad_batches=$pieces)",
    "mixed-precision": lambda job: (
        f"Trainer(precision={literal(_precision(job, 'bfloat16' if job.has_bfloat16 else 'float16'))})"
    ),
}


def is_used(clues: Clues) -> bool:
    return "lightning" in clues.apis or (clues.framework == "pytorch" and clues.logs("lightning"))


def complete(job: Job) -> Job:
    training = job.training
    if training.row_coupling == () and training.loss_reduction != "mean":
        training = replace(training, row_coupling=(_SUMMED,) if training.loss_reduction else None)
    return replace(job, training=training)


def micro_batches(job: Job, pieces: int) -> Iterator[Edit | None]:
    """Lightning accumulates only where it takes the steps itself, and a limit that counts batches would shrink."""
    rows, trainers = job.training.batch, job.invocations_of("lightning-trainer")
    is_automatic = all(fit.values.get("automatic_optimization") for fit in job.invocations_of("lightning-fit"))
    if not rows or rows % pieces or len(trainers) != 1 or not is_automatic:
        return
    values, call = trainers[0].values, only_call(job, "lightning-trainer")
    passes = values.get(_ACCUMULATION)
    if type(passes) is not int or type(values.get("limit_train_batches")) is int:
        return
    knob = knobs.in_force(job, Setting.ACCUMULATION, passes)
    more = knobs.turned(knob, passes * pieces) if knob else call and call.setting(_ACCUMULATION, passes * pieces)
    for smaller in pytorch.batch(job, rows // pieces):
        yield knobs.with_last_update(job, together([smaller, more]))


def _precision(job: Job, dtype: str) -> str | int:
    version = job.version_of("lightning") or job.version_of("pytorch_lightning") or (2,)
    old: str | int = "bf16" if dtype == "bfloat16" else 16
    return f"{old}-mixed" if version >= (2,) else old


def precision(job: Job, dtype: str) -> Iterator[Edit | None]:
    """Lightning runs the loss under autocast too."""
    if job.training.refuses_autocast or job.training.full_precision_sites:
        return
    value = _precision(job, dtype)
    for knob in job.knobs_for(Setting.PRECISION):
        if knobs.key_of(knob) == "precision" and not knob.numbers and (not knob.choices or value in knob.choices):
            yield knobs.turned(knob, value)
    call = only_call(job, "lightning-trainer")
    yield call and call.setting("precision", value)


def checkpointing(job: Job, _: bool) -> Iterator[Edit | None]:
    """Lightning's enable_checkpointing saves the model to files."""
    own = tuple(knob for knob in job.knobs if knobs.key_of(knob) != "enable_checkpointing")
    return pytorch.checkpointing(replace(job, knobs=own), True)


STACK = Stack(
    name="lightning",
    is_used=is_used,
    examples=EXAMPLES,
    complete=complete,
    editors={Setting.MICRO_BATCHES: micro_batches, Setting.PRECISION: precision, Setting.CHECKPOINTING: checkpointing},
)
