"""Notes the user's own calls into their libraries, so that a fix can edit them. The format is `oomph.model.usage`."""

import inspect
import itertools
import os
import sys
import weakref
from typing import Any, Callable, Dict, Optional, Tuple

from ..core import sites
from ..core.hooks import Hooks
from ..core.masks import mask
from ..core.recorder import Recorder
from ..core.versions import allocator_variables, imported_versions, installed
from .operations import plain

WHAT = "the job's own calls"
_MOST_INVOCATIONS = 200
# Frames that only pass a call on: a subclass's constructor, a dataclass's, and a library's decorators.
_PASSING_ON = (
    "__init__",
    "__post_init__",
    "__new__",
    "error_handler",
    "insert_env_defaults",
    "wrapper",
    "wrapped_func",
    "decorate_context",
    "generate",
)

Invocation = Dict[str, Any]


class _Unheard(Recorder):
    """A hook that fails here costs an edit, and casts no doubt on the peak."""

    def __init__(self) -> None:
        pass

    def write(self, type: str, **fields: Any) -> None:
        pass


class Usage:
    def __init__(self, is_on_cpu: bool) -> None:
        self.facts: Dict[str, Any] = {"is_on_cpu": is_on_cpu}
        self.loaded: Optional[int] = None  # the batch size of the loader that was read last
        self.count: Callable[[], Any] = lambda: None
        self.loadings: Dict[Tuple[Any, Optional[int]], Dict[str, Any]] = {}  # by the place that reads, and batch size
        self.hooks = Hooks(_Unheard())
        self._invocations: Dict[Tuple[Any, ...], Invocation] = {}
        self._sizes: Dict[Tuple[Any, ...], int] = {}
        self._first_variables = allocator_variables()

    def note(
        self, role: str, name: str, values: Optional[Dict[str, Any]] = None, made: Any = None, largest: int = 0
    ) -> None:
        """`made` is the object under construction, whose own constructors are not the call that made it.

        Of the calls from one place, the first is kept, or the one for which `largest` is greatest.
        """
        frame, is_direct = _calling_frame(made)
        if frame is None:
            return
        key = (role, name, frame.f_code, frame.f_lasti)
        if largest > self._sizes.get(key, -1) and len(self._invocations) < _MOST_INVOCATIONS:
            self._sizes[key] = largest
            known = {name: plain(value, is_nested=True) for name, value in (values or {}).items()}
            self._invocations[key] = dict(invocation_at(frame, role, name), is_direct=is_direct, values=known)

    def note_count(self, count: Any) -> None:
        """A trainer's tensor, with the number of items in all of an update's batches."""
        self.count = weakref.ref(count) if hasattr(count, "shape") else lambda: None

    def record(self) -> Dict[str, Any]:
        variables = allocator_variables()
        return dict(
            self.facts,
            versions=imported_versions(),
            installed=installed(),
            variables={name: mask(value) for name, value in variables.items()},
            variables_set_in_code=[name for name in variables if variables[name] != self._first_variables.get(name)],
            loadings=[dict(loading, site=sites.site(place)) for (place, _), loading in self.loadings.items()],
            invocations=list(self._invocations.values()),
        )


def _calling_frame(made: Any) -> Tuple[Any, bool]:
    """The user's innermost frame, and whether nothing but wrappers stands between it and here."""
    own = [vars(kind)["__init__"] for kind in type(made).__mro__ if "__init__" in vars(kind)]
    constructors = {getattr(function, "__code__", None) for function in (*own, *map(inspect.unwrap, own))}
    frame: Any = sys._getframe(1)
    is_direct = True
    while frame is not None:
        code = frame.f_code
        if code not in constructors and not code.co_filename.startswith(sites.PROBE):
            if sites.is_users(code.co_filename) and code.co_filename != "<string>":
                return frame, is_direct
            is_direct = is_direct and code.co_name in _PASSING_ON and (made is None or code.co_name != "__init__")
        frame = frame.f_back
    return None, False


def invocation_at(frame: Any, role: str, name: str) -> Invocation:
    """The call that this frame is making."""
    code, end = frame.f_code, None
    if hasattr(code, "co_positions"):
        _, line, _, column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        end = None if line is None or column is None else (line, column)
    site = sites.site((os.path.abspath(code.co_filename), frame.f_lineno))
    return {"role": role, "name": name, "site": site, "end": end}
