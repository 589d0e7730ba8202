"""Which of a dry run's recorded steps make up one update in the steady state."""

from oomph.model.dry_run import Record
from oomph.model.operations import Step


class UntimedError(Exception):
    """Its text completes "cannot tell, because"."""


def steps_of_an_update(record: Record) -> list[tuple[Step, float]]:
    """Each with how often it comes in an update. Batches of several sizes count as often as they really ran."""
    contexts = record.operations.contexts
    phases = [{contexts[each.context].phase for each in step.operations} for step in record.operations.steps]
    pairs = list(zip(record.operations.steps, phases, strict=True))
    passes = _steady([step for step, seen in pairs if "backward" in seen and "optimizer" not in seen])
    updates = _steady([step for step, seen in pairs if "backward" in seen and "optimizer" in seen])
    if not passes and not updates:
        raise UntimedError("the job does not train")
    if not updates and record.optimizers:
        raise UntimedError("its optimizer works outside the card, or in kernels that oomph does not see")
    if not all(step.is_whole for step in (*passes, *updates)):
        raise UntimedError("a step has too many operations to be recorded")
    if _evaluates_in_each_step(record) and any(
        seen <= {"evaluation", "input"} and "evaluation" in seen for seen in phases
    ):
        raise UntimedError("each step also runs the model apart from its update, as to generate or to score")
    count = record.usage.passes_per_update or 1
    return [*_shared(updates, 1), *_shared(passes, count - 1 if updates else count)]


def _steady(steps: list[Step]) -> list[Step]:
    """The first update also makes the optimizer's state."""
    return [step for step in steps if step.first_step or step.times > 1] or steps


def _shared(steps: list[Step], count: int) -> list[tuple[Step, float]]:
    runs = sum(step.times for step in steps)
    return [(step, count * step.times / runs) for step in steps if count]


def _evaluates_in_each_step(record: Record) -> bool:
    trained = {mark.step for mark in record.marks if mark.phase == "backward"}
    evaluated = {mark.step for mark in record.marks if mark.phase == "evaluation"}
    return len(trained) > 1 and trained - {min(trained)} <= evaluated
