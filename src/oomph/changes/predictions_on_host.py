"""A library's evaluation that gathers every batch's outputs on the card."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.growth import is_in_evaluation, without_growth
from oomph.model.knob import Setting


class PredictionsOnHost(Change):
    slug = "predictions-on-host"
    action = "Move each batch's predictions off the card, as evaluation goes."
    results = "same"
    causes = {"tensor-leak": 5}
    setting = Setting.PREDICTIONS_ON_HOST
    needs_code = True

    def applies(self, case: Case, cause: str) -> bool:
        return is_in_evaluation(case)

    def forms(self, case: Case) -> Iterator[Form]:
        yield Form(memory=without_growth(case))
