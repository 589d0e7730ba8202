"""The model's state, divided among several GPUs."""

from oomph.changes.base import Change
from oomph.clues.case import Case
from oomph.clues.request import is_training_state


class ShardState(Change):
    slug = "shard-state"
    action = "Shard the weights, gradients and optimizer slots over several GPUs: each of N holds about 1/N."
    results = "different"
    causes = {"model-state": 85}
    needs_code = True

    def applies(self, case: Case, cause: str) -> bool:
        return case.memory is not None and case.is_on_cuda and is_training_state(case)
