"""A source of batches that a framework runs, such as a loader or an input pipeline."""

from collections import deque
from typing import Any, Callable, Deque, Dict, List, Optional

from .batches import Extent, extent_of, new_cut, shapes_in, survey_of


class Feed:
    """This one reads a stream on. One that can look at its data set overrides `find_largest` and `drop`."""

    lead = 0  # batches that its reader may fetch before their turn
    can_read_ahead = True
    ends_its_loop = False  # one that has no length of its own
    judges_sizes = False  # its facts say whether they vary, where a batch that is only short of rows does not

    def __init__(self, may_vary: bool) -> None:
        self.may_vary, self.varies, self.reads = may_vary, False, 0
        self.left: Optional[int] = None  # batches in this pass through the data, if that is known
        self.length: Optional[int] = None  # of a whole pass, for a feed that has `move_to`
        self.largest: Extent = (0, 0)
        self.waiting: Deque[Any] = deque()  # batches that are to be served before any other
        self.read_on: Callable[[], Any]  # the next batch, or END
        self.facts: Dict[str, Any] = new_cut(0)
        self._found: Optional[List[Any]] = None
        self._shapes: Optional[Any] = None

    def note(self, batch: Any) -> None:
        """Call this with each batch that is served."""
        shapes = shapes_in(batch)
        self.varies = self.varies or (self._shapes not in (None, shapes) and self.left != 0)
        self._shapes, self.reads = shapes, self.reads + 1
        self.largest = tuple(map(max, self.largest, extent_of(batch)))  # type: ignore[assignment]

    def serve_largest(self, most: Optional[int], times: int) -> None:
        """Puts the largest of the next `most` batches in `waiting`, each so many times running."""
        if self._found is None:
            self._found = self.find_largest(most) if self.may_vary or self.varies else []
        self.waiting.extend(batch for batch in self._found for _ in range(times))

    def find_largest(self, most: Optional[int]) -> List[Any]:
        if not self.can_read_ahead:
            self.facts.update(varies=True, is_largest_seen=not self.may_vary, seen=self.reads, longest=self.largest[1])
            return []
        self.facts["varies"] = self.varies
        survey = survey_of(self.read_on, self.largest, self.facts, keeps_last=False, most=most)
        self.varies = self.facts["varies"]
        self.facts.update(seen=self.reads + survey.count, is_largest_seen=survey.is_complete)
        self.facts["longest"] = survey.largest[1]
        self.read_ahead, self.has_ended = survey.count, survey.has_ended
        return survey.items

    read_ahead, has_ended = 0, False

    def drop(self, count: int) -> None:
        """The turns that would have read these batches were skipped."""

    def move_to(self, left: int) -> None:
        """To where so many batches are left, in this pass or in a new one."""
        raise NotImplementedError
