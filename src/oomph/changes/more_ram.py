"""Another machine."""

from oomph.changes.base import Change
from oomph.clues.case import Case
from oomph.model.symptom import Sign


class MoreRam(Change):
    slug = "more-ram"
    action = "Use a machine with more RAM, or close other programs."
    results = "same"
    causes = {"model-state": 90, "host-memory": 90}

    def applies(self, case: Case, cause: str) -> bool:
        return not case.is_on_card and case.symptom.sign is not Sign.LIMIT_KILLED
