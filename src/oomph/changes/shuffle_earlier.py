"""A shuffle buffer that holds names, and not examples."""

from oomph.changes.base import Change
from oomph.clues.case import Case
from oomph.clues.ram import has_large_buffer


class ShuffleEarlier(Change):
    slug = "shuffle-earlier"
    action = "Shuffle the file names or indices, before anything is loaded, and not the loaded examples."
    results = "different"
    causes = {"host-memory": 64}

    def applies(self, case: Case, cause: str) -> bool:
        return has_large_buffer(case, "shuffle")
