"""An earlier model that is still alive."""

from oomph.changes.base import Change
from oomph.clues.case import Case
from oomph.clues.request import large_weight
from oomph.model.symptom import Sign


class ReleaseModel(Change):
    slug = "release-model"
    action = "In a notebook or a loop over models, free the earlier one, or restart."
    results = "same"
    causes = {"model-state": 35, "host-memory": 42, "tensor-leak": 10}

    def applies(self, case: Case, cause: str) -> bool:
        if cause == "tensor-leak":
            return case.symptom.sign is Sign.MODELS_GROW
        return case.phase == "setup" and not case.is_traced and large_weight(case) is None
