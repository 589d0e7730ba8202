"""What a training pass changes in Python, where no recorded operation shows it: random streams, and counters."""

import random
import sys
from collections import Counter
from typing import Any, Dict, Tuple

from ...core import sites

_PASSES_WATCHED = 4


class PythonState:
    def __init__(self, facts: Dict[str, Any]) -> None:
        self._facts, self._passes = facts, 0
        self._model: Any = None
        self._streams: Tuple[Any, ...] = ()
        self._counts: Dict[Tuple[int, str], int] = {}
        self._changes: Dict[Tuple[int, str], int] = Counter()

    def begin(self, model: Any) -> None:
        if self._passes < _PASSES_WATCHED:
            self._model, self._streams, self._counts = model, _streams(), _counts_in(model)

    def end(self) -> None:
        model, self._model = self._model, None
        if model is None:
            return
        self._passes += 1
        if _streams() != self._streams:
            self._facts["draws_in_python"] = True
        for key, count in _counts_in(model).items():
            self._changes[key] += count > self._counts.get(key, count)
            if self._changes[key] > 1:  # one change may be a size that is noted on first use
                self._facts["updates_buffers"] = True


def _streams() -> Tuple[Any, ...]:
    numpy = sys.modules.get("numpy.random")
    _, words, place, *_ = numpy.get_state() if numpy else (None, (0,), 0)
    return random.getstate(), int(words[0]), place


def _counts_in(model: Any) -> Dict[Tuple[int, str], int]:
    own = (module for module in model.modules() if sites.is_users_class(type(module)))
    return {(id(module), name): value for module in own for name, value in vars(module).items() if type(value) is int}
