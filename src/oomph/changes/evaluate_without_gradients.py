"""An evaluation that keeps nothing for a backward pass."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.scaling import is_evaluation, of_passes
from oomph.model.knob import Setting

_ALIVE_AT_ONCE = 3  # of the largest tensors: a layer's input, its output and a shortcut


class EvaluateWithoutGradients(Change):
    slug = "evaluate-without-gradients"
    action = "Turn gradients off while evaluating."
    results = "same"
    causes = {"activations": 5, "logits": 5}
    setting = Setting.EVALUATION_WITHOUT_GRADIENTS

    def applies(self, case: Case, cause: str) -> bool:
        return case.memory is not None and any(
            p.phase == "evaluation" and p.keeps_graph for p in case.memory.high_points
        )

    def forms(self, case: Case) -> Iterator[Form]:
        assert case.memory
        points = [point for point in case.memory.high_points if point.phase == "evaluation"]
        largest = max((point.largest_tensor.bytes for point in points if point.largest_tensor), default=0)
        held = max(point.held("activations", "other") for point in points)
        share = min(_ALIVE_AT_ONCE * largest / max(held, 1), 1)
        yield Form(memory=of_passes(case.memory, lambda held: 1 if held.role == "inputs" else share, is_evaluation))
