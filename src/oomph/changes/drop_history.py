"""Numbers, or tensors without the graph that made them."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.growth import growth_of, is_a_librarys, without_growth


class DropHistory(Change):
    slug = "drop-history"
    action = "Keep numbers from step to step, not tensors."
    results = "same"
    causes = {"retained-graph": 10, "tensor-leak": 20, "host-leak": 60}

    def applies(self, case: Case, cause: str) -> bool:
        growth = growth_of(case)
        if growth is None:  # only suspected
            return not case.speaks("tf1") and not is_a_librarys(case)
        return cause == "retained-graph" or (case.is_traced and not is_a_librarys(case))

    def forms(self, case: Case) -> Iterator[Form]:
        yield Form(memory=without_growth(case))
