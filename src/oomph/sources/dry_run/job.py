"""What a dry run shows of the job."""

from math import prod

from oomph.model.device import Device
from oomph.model.dry_run import DryRun, Record
from oomph.model.job import Job, Training


def job_of(run: DryRun, record: Record, card: Device | None = None) -> Job:
    """Without its knobs, which come from its files."""
    framework = (record.framework or "torch").partition(" ")[0]
    dialects = {
        "torch": ("torch",),
        "jax": ("jax",),
        "tensorflow": ("tf1",) if "1" in (record.dialect or "") else ("tf2",),
    }
    own = ("keras-tf1", "keras") if record.dialect == "keras-tf1" else tuple(filter(None, [record.dialect]))
    return Job(
        framework="pytorch" if framework == "torch" else framework,
        stacks=(*own, *dialects[framework]),
        card=card,
        command=run.command,
        training=_training(record),
    )


def _training(record: Record) -> Training:
    shape = max((mark.input for mark in record.marks if mark.phase == "forward"), key=prod, default=())
    evaluated = [mark.input[0] for mark in record.marks if mark.phase == "evaluation" and mark.input]
    return Training(
        batch=shape[0] if shape else None,
        input_shape=shape,
        input_kind="image" if len(shape) == 4 else None,
        evaluation_batch=max(evaluated, default=None),
        updates=record.steps,
        optimizer=record.optimizer,
        row_coupling=("batch norm",) if record.has_batch_norm else None,
    )
