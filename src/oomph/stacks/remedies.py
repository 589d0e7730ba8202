"""The edits that change no file: oomph's own remedies, for `oomph run --apply`."""

from oomph.model.edit import Edit
from oomph.model.job import Job

_USUAL_ROWS = 256


def checkpoint(job: Job) -> Edit | None:
    names = ",".join(job.training.blocks)
    return Edit(remedies=(("checkpoint", names),), says=f"--apply checkpoint={names}") if names else None


def split_evaluation(rows: int | None) -> Edit:
    argument = None if rows in (None, _USUAL_ROWS) else str(rows)
    return Edit(remedies=(("split-evaluation", argument),), says=f"--apply split-evaluation={rows or _USUAL_ROWS}")


def no_grad_evaluation() -> Edit:
    return Edit(remedies=(("no-grad-evaluation", None),), says="--apply no-grad-evaluation")
