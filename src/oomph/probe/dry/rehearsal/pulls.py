"""Follows `next(...)` and a queue's `get()`, which give something else each time.

A loader's batches are only counted, since its largest are found in another way. Anything else is really taken, as far
as a budget allows, and a real turn is then served what was taken for it.
"""

import ast
import queue
from typing import Any, Callable, List, Optional, Set

from ..batches import Extent, Reading, extent_of, has_arrays, without_waiting
from ..syntax import may_take
from .expressions import Expressions, is_live
from .values import BLANK, UNKNOWN, Moving, Unknown
from .variables import Slot

_MOST_IN_A_TURN = 64
_WAIT_SECONDS = 5  # for a producer that may itself be waiting for the turn


class Pulled:
    """What has been read from one line's source."""

    def __init__(self, operations: Callable[[], int]) -> None:
        self.reading = Reading(operations)
        self.extents: Set[Extent] = set()
        self.is_exhausted = False

    @property
    def varies(self) -> bool:
        return len(self.extents) > 1

    def take(self, function: Any, arguments: Any, in_this_turn: int) -> Any:
        self.is_exhausted = self.is_exhausted or in_this_turn > _MOST_IN_A_TURN
        if self.is_exhausted:
            return BLANK
        try:
            with without_waiting():
                item = function(*arguments) if function is next else function(timeout=_WAIT_SECONDS)
        except queue.Empty:
            self.is_exhausted = True
            return BLANK
        if has_arrays(item):
            self.extents.add(extent_of(item))
            self.is_exhausted = not self.reading.add(item, self.varies)
        return item


class Pulls(Expressions):
    block: Callable[[List[Any]], bool]
    _ended: Any = None  # the iterator whose StopIteration is being handled, and its feed

    def pull(self, node: Any, function: Any, arguments: List[Any]) -> Any:
        self.work += 1
        loop, feed = self.loop, self.loops.feed_of(arguments[0]) if arguments else None
        if loop is None:
            self.library_calls += 1
            return UNKNOWN
        if feed is not None:
            self._count_down(feed)
            return UNKNOWN
        is_number, pulled = node.site in loop.samples, loop.pulled(node.site)
        is_hooked = may_take(node) and all(map(is_live, arguments))
        is_free = not self.inner_loops if is_number else not (loop.has_inner_steps or loop.is_fed)
        if is_hooked and is_free and not self.variables.is_unsure and not pulled.is_exhausted:
            parts = ", ".join(map(self.program.code_of, (node.site, pulled, function, *arguments)))
            item = self.program.held(Moving(f"pull({parts})"))
            self.program.add("effect", item.code)  # it is taken even if nothing looks at it
            return item if is_number else Unknown([item])
        if is_number:
            self.always_stop(leaves=False)
        self.library_calls += 1
        return UNKNOWN

    def _left_in(self, feed: Any) -> Slot:
        return Slot((id(feed), "left"), feed.left, feed.move_to)

    def _count_down(self, feed: Any) -> None:
        if feed.length is not None and not self.variables.is_unsure:
            left = self.variables.read(self._left_in(feed))
            with self.program.inside(self.program.add("if", f"{self.program.code_of(left)} <= 0").body):
                self.always_stop(leaves=True)
            self.variables.write(self._left_in(feed), self.computed("{} - 1", left))

    def follow_restart(self, node: Any) -> bool:
        """Follows a `try` that takes a batch, and starts the loader again when it has none. False for any other."""
        branches = self.loops.branches.all
        handler = next((handler for handler in node.handlers if handler.site in branches), None)
        call: Any = getattr(node.body[0], "value", None)
        if self.loop is None or self.variables.is_unsure or handler is None or not isinstance(call, ast.Call):
            return False
        iterator = self.value(call.args[0]) if call.args and self.value(call.func) is next else UNKNOWN
        if not is_live(iterator):
            return False
        direct = self.loops.feed_of(iterator)
        feed = direct or self.loop.only_feed
        if feed is None or feed.length is None:
            return False
        restarts = any(isinstance(part, ast.Name) and part.id == "iter" for part in ast.walk(handler))

        def side(has_ended: bool) -> None:
            if not has_ended:
                if direct is None:
                    self._count_down(feed)
                if not self.block(node.body):
                    self.block(node.orelse)
            elif restarts and branches[handler.site].is_reached:
                self._ended, self.work = (iterator, feed), self.work + 1
                self.block(handler.body)
                self._ended = None
            else:
                self.always_stop(leaves=True)

        left = self.program.code_of(self.variables.read(self._left_in(feed)))
        self.fork(Moving(f"{left} <= 0"), node.site, side)
        return True

    def restarted(self) -> Optional[Any]:
        """What `iter(...)` gives in such a handler: the same iterator, wound back."""
        if self._ended is None:
            return None
        iterator, feed = self._ended
        self.variables.write(self._left_in(feed), feed.length)
        return iterator
