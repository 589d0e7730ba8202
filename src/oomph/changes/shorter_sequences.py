"""Fewer tokens, frames or points in each example."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.scaling import of_passes, round_numbers_below
from oomph.model.knob import Setting
from oomph.model.memory import Holding, Memory
from oomph.model.proposal import Loss
from oomph.model.report import Results

_MOST_DIVISOR, _SHORTEST = 4, 16


class ShorterSequences(Change):
    slug = "shorter-sequences"
    action = "Shorten the sequences."
    results = "different"
    loss = Loss.INPUT
    causes = {"activations": 75, "logits": 30, "oversized-tensor": 20}
    cost = "less compute, on less context"
    setting = Setting.SEQUENCE_LENGTH

    def applies(self, case: Case, cause: str) -> bool:
        if case.is_cured_by_evaluating_less:
            return False
        if case.is_traced:
            return case.job.training.input_kind == "sequence" or bool(case.job.knobs_for(Setting.SEQUENCE_LENGTH))
        return cause == "logits"

    def forms(self, case: Case) -> Iterator[Form]:
        length, memory = _length_of(case), case.memory
        if not (length and memory and case.is_traced):
            yield Form(None, "Logits fall in proportion.")
            return
        for shorter in round_numbers_below(length, max(length // _MOST_DIVISOR, _SHORTEST)):
            yield _at(memory, length, shorter)

    def grade(self, case: Case) -> tuple[Results, tuple[str, ...]]:
        return self.results, ("Examples that are longer get cut.",)


def _length_of(case: Case) -> int | None:
    training = case.job.training
    sides = list(training.input_shape[:2])
    if training.batch in sides:
        sides.remove(training.batch)
    return sides[-1] if sides else None


def _at(memory: Memory, length: int, shorter: int) -> Form:
    def share(holding: Holding) -> float:
        is_square = holding.shape[-2:] == (length, length)
        return (shorter / length) ** 2 if is_square and len(holding.shape) > 3 else shorter / length

    after = of_passes(memory, share, lambda point: point.phase != "setup")
    return Form(shorter, f"Try {shorter:,} in place of {length:,}.", after)
