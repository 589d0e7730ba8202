"""Data that is read when it is needed."""

from oomph.changes.base import Change
from oomph.clues.case import Case
from oomph.clues.ram import is_filled_by_buffers


class LoadLazily(Change):
    slug = "load-lazily"
    action = "Load the data as it is needed, not all at once."
    results = "same"
    causes = {"host-memory": 60}

    def applies(self, case: Case, cause: str) -> bool:
        return case.phase != "setup" and not is_filled_by_buffers(case)
