"""The user's variables: where a census starts."""

import sys
from collections import deque
from types import FrameType, ModuleType
from typing import Any, Deque, Dict, Iterable, Iterator, List, NamedTuple, Tuple

from . import sites

_CO_OPTIMIZED = 1  # a function's frame, whose locals are not a real dictionary
_MOST_SEARCHED = 3000
_LONGEST_SEARCHED = 32


class Variable(NamedTuple):
    name: str
    file: str
    scope: str = ""  # the function or class that it belongs to
    is_attribute: bool = False

    @property
    def label(self) -> str:
        return f"{self.scope}.{self.name}" if self.is_attribute else self.name


def live_roots(frames: Iterable[FrameType], with_libraries: bool = False) -> Iterator[Tuple[Variable, Any]]:
    """Outer frames come first, so that a value is named after its longest-lived variable."""
    running = list(frames)[::-1]
    spaces = {id(f.f_globals): (f.f_code.co_filename, f.f_globals) for f in running if _is_users(f)}
    for module in sites.users_modules():
        spaces.setdefault(id(vars(module)), (sites.file_of(module), vars(module)))
    for file, space in spaces.values():
        for name, value in list(space.items()):
            if not str(name).startswith("__") and name not in ("In", "Out", "_ih", "_oh"):
                yield Variable(name, file), value
    for frame in running:
        code = frame.f_code
        if code.co_flags & _CO_OPTIMIZED and (_is_users(frame) or with_libraries):
            for name, value in locals_of(frame).items():
                yield Variable(name, code.co_filename, code.co_name), value
    yield from _handed_over([frame for frame in running if not _is_users(frame)])


def _handed_over(frames: List[FrameType]) -> Iterator[Tuple[Variable, Any]]:
    """Objects of the user's classes that only a library holds, as after `Trainer(callbacks=[Mine()]).fit(Model())`."""
    methods = [f for f in frames if "self" in f.f_code.co_varnames and not f.f_code.co_filename.startswith(sites.PROBE)]
    queue: Deque[Any] = deque(locals_of(frame).get("self") for frame in methods)
    seen: Dict[int, Any] = {}
    while queue and len(seen) < _MOST_SEARCHED:
        value = queue.popleft()
        cls = type(value)
        if id(value) in seen or issubclass(cls, (type, ModuleType)):
            continue
        seen[id(value)] = value
        if cls is list or cls is tuple or cls is dict:
            queue.extend(() if len(value) > _LONGEST_SEARCHED else list(value.values() if cls is dict else value))
        elif sites.is_users_class(cls):
            yield Variable(cls.__name__, sites.file_of(sys.modules.get(cls.__module__))), value
        else:
            queue.extend(list(sites.attributes_of(value).values()))


def _is_users(frame: FrameType) -> bool:
    return sites.is_users(frame.f_code.co_filename)


def locals_of(frame: FrameType) -> Dict[str, Any]:
    """Before Python 3.13, reading f_locals leaves a copy on the frame, which would keep tensors alive."""
    left_on_frame = frame.f_locals
    copy = dict(left_on_frame)
    is_only_ours = sys.getrefcount(left_on_frame) <= 3  # the frame, this function and the call
    if type(left_on_frame) is dict and is_only_ours and sys.gettrace() is None:
        code = frame.f_code
        for name in code.co_varnames + code.co_cellvars + code.co_freevars:
            left_on_frame.pop(name, None)
    return copy
