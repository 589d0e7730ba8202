"""The RAM that the job really takes, which its data does even in a dry run, and the line that takes the most."""

import linecache
import sys
from collections import Counter
from typing import Any, Dict, Optional

from ..core import sites
from .buffers import Buffers
from .ledger import Place


def _most_resident() -> Optional[int]:
    try:
        import resource
    except ImportError:
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Resident:
    def __init__(self, buffers: Buffers) -> None:
        self._buffers = buffers
        self._most = _most_resident() or 0
        self._rises: Dict[Place, int] = Counter()

    def sample(self, frame: Any) -> None:
        """`frame` is where the main thread is."""
        most, before = _most_resident() or 0, self._most
        self._most = most
        self._buffers.measure()
        while frame is not None and not sites.is_users(frame.f_code.co_filename):
            frame = frame.f_back
        if most > before and frame is not None:
            place = (frame.f_code.co_filename, frame.f_lineno)
            if not linecache.getline(*place).lstrip().startswith(("import ", "from ")):
                self._rises[place] += most - before

    def facts(self) -> Dict[str, Any]:
        self._buffers.measure()
        rises = dict(self._rises)
        place = max(rises, key=rises.__getitem__, default=None)
        return {
            "resident_bytes": _most_resident(),
            "resident_site": sites.site(place),
            "buffers": self._buffers.facts(),
            "beside_buffers_bytes": self._buffers.beside or _most_resident() or 0,
        }
