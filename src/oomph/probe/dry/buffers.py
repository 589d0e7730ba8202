"""The RAM that an input pipeline would fill in a whole job. A dry run never fills it, so it is worked out."""

import weakref
from typing import Any, Dict, Hashable, List, NamedTuple, Optional

from ..core import linux, sites
from .batches import leaves
from .ledger import Place


class Buffer(NamedTuple):
    """The format is `oomph.model.dry_run.HostBuffer`."""

    kind: str
    place: Optional[Place]
    items: int
    item_bytes: int
    is_whole: bool  # otherwise it holds at least so many items


def bytes_in(batch: Any) -> int:
    """Of its arrays and texts."""
    total = 0
    for leaf in leaves(batch):
        if isinstance(leaf, (str, bytes)):
            total += len(leaf)
        elif getattr(getattr(leaf, "dtype", None), "kind", "") == "O":
            total += sum(len(text) for text in leaf.flat if isinstance(text, (str, bytes)))
        elif hasattr(leaf, "element_size"):
            total += leaf.numel() * leaf.element_size()
        else:
            total += int(getattr(leaf, "nbytes", 0))
    return total


class Buffers:
    def __init__(self) -> None:
        self._held: Dict[Hashable, Dict[str, Buffer]] = {}  # by the identity of each owner
        self._fullest: List[Buffer] = []
        self.beside = 0  # the most RAM that the process has really taken while it had any

    def measure(self) -> None:
        if any(list(self._held.values())):
            self.beside = max(self.beside, linux.resident() or 0)

    def hold(
        self, owner: Any, kind: str, place: Optional[Place], items: int, item_bytes: int, is_whole: bool = True
    ) -> None:
        """For as long as the owner lives. Where items differ, the largest so far stands for them."""
        if not items and is_whole:
            return
        if id(owner) not in self._held:
            weakref.finalize(owner, self._held.pop, id(owner), None)
        own, buffer = self._held.setdefault(id(owner), {}), Buffer(kind, place, items, item_bytes, is_whole)
        if kind not in own or _size([buffer]) > _size([own[kind]]):
            own[kind] = buffer
            held = [buffer for buffers in list(self._held.values()) for buffer in buffers.values()]
            self._fullest = max(held, self._fullest, key=_size)
            self.measure()

    def release(self, owner: Any) -> None:
        self.measure()
        self._held.get(id(owner), {}).clear()

    def facts(self) -> List[Dict[str, Any]]:
        return [
            {"kind": kind, "site": sites.site(place), "items": items, "item_bytes": each, "is_whole": is_whole}
            for kind, place, items, each, is_whole in self._fullest
        ]


def _size(buffers: List[Buffer]) -> int:
    return sum(buffer.items * buffer.item_bytes for buffer in buffers)
