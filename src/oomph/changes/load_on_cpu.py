"""A checkpoint that is loaded straight onto the card is there beside the model."""

from oomph.changes.base import Change
from oomph.clues.case import Case


class LoadOnCpu(Change):
    slug = "load-on-cpu"
    action = "Load the checkpoint into RAM, so that the card does not hold the weights twice."
    results = "same"
    causes = {"model-state": 4}
    needs_code = True

    def applies(self, case: Case, cause: str) -> bool:
        return case.phase == "setup" and ("torch.load" in case.calls or "serialization" in case.calls)
