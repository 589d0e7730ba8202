"""Which of the user's functions get called from where: a model's forward pass, a hook, a trainer's callback."""

import weakref
from typing import Any, Callable, Dict, Hashable, List, NamedTuple, Optional, Tuple

_MOST_FOR_A_CALLER = 64


class Callback(NamedTuple):
    """Either a function, or a library's loop that calls others."""

    code: Any = None
    module: Any = None
    owner: Optional[Callable[[], Any]] = None  # gives its first argument, if that is still alive
    loop: Optional[Hashable] = None


class Callbacks(Dict[Hashable, Dict[Hashable, Callback]]):
    """By caller: a line of the user's, or a library's loop and the kind of turn."""

    def add_function(self, caller: Hashable, frame: Any, owner: Any) -> None:
        code = frame.f_code
        is_method = code.co_argcount > 0 and code.co_varnames[0] == "self"
        key, known = (code, id(owner) if is_method else 0), self.setdefault(caller, {})
        found = known.get(key)
        if found is not None and (found.owner is None or found.owner() is owner):
            return
        if len(known) >= _MOST_FOR_A_CALLER:
            del known[next(iter(known))]
        try:
            reference = weakref.ref(owner) if is_method else None
        except TypeError:
            reference = None
        known[key] = Callback(code, frame.f_globals, reference)

    def of(self, caller: Hashable) -> List[Tuple[Hashable, Callback, Any]]:
        """Each with a name that outlasts its owner, and that owner. Those whose owners are gone count as one."""
        found: Dict[Hashable, Tuple[Hashable, Callback, Any]] = {}
        for callback in list(self.get(caller, {}).values()):
            owner = callback.owner() if callback.owner else None
            alike = sum(other.code is callback.code and alive is not None for _, other, alive in found.values())
            name = (callback.code, callback.loop, None if owner is None else alike)
            found[name] = (name, callback, owner)
        return list(found.values())

    def add_loop(self, caller: Hashable, name: Hashable) -> None:
        self.setdefault(caller, {})[name] = Callback(loop=name)
