"""Micro-batches: the same examples in each update, a few at a time."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.scaling import with_batch, with_more
from oomph.model.knob import Setting
from oomph.model.memory import TRAINING, HighPoint
from oomph.model.report import Results

_MOST_PIECES, _LEAST_STEP = 256, 1.3


class AccumulateGradients(Change):
    slug = "accumulate-gradients"
    action = "Run each batch in micro-batches, and add up their gradients."
    results = "rounding"
    causes = {"activations": 40, "logits": 25, "capacity": 40, "oversized-tensor": 15}
    cost = "the same compute for each example, in more calls"
    setting = Setting.MICRO_BATCHES
    needs_code = True

    def applies(self, case: Case, cause: str) -> bool:
        is_sized = cause != "oversized-tensor" or case.is_traced
        return is_sized and case.batch != 1 and case.is_short_in_training and case.job.training.updates != 0

    def forms(self, case: Case) -> Iterator[Form]:
        batch = case.job.training.batch
        if not (batch and case.memory and case.is_traced):
            yield Form(2, names={"pieces": 2})
            return
        gradients = max(point.held("gradients") for point in case.memory.high_points)

        def kept_meanwhile(point: HighPoint) -> int:
            return gradients - point.held("gradients") if point.phase in TRAINING else 0

        for pieces in _divisors(batch):
            memory = with_more(with_batch(case, batch // pieces), "gradients", kept_meanwhile)
            yield Form(pieces, f"Try {pieces:,} of {batch // pieces:,}.", memory, names={"pieces": pieces})

    def grade(self, case: Case) -> tuple[Results, tuple[str, ...]]:
        training = case.job.training
        if training.row_coupling:
            return "different", (f"Each micro-batch is on its own for {', '.join(training.row_coupling)}.",)
        if training.row_coupling is None:
            return "different", ("The results stay only if no batch norm or loss compares the rows of a batch.",)
        if training.draws_randomly:
            return "different", ("Dropout and the like draw other random numbers, much as with another seed.",)
        return "rounding", ()


def _divisors(batch: int) -> Iterator[int]:
    """Leaving out those that differ little from the one before."""
    last = 1
    for pieces in range(2, min(batch, _MOST_PIECES) + 1):
        if batch % pieces == 0 and pieces >= _LEAST_STEP * last:
            last = pieces
            yield pieces
