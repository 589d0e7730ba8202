"""Has Python run the rewritten form of the user's script, and of the user's modules."""

import builtins
import os
import runpy
import sys
from importlib.machinery import SourceFileLoader
from types import SimpleNamespace
from typing import Any, Callable, Optional

from ..core.sites import is_users
from . import libraries
from .keras.sources import Sources
from .loops import Loops
from .made_up import MadeUp
from .rewrite import HOOKS, rewritten


def rewrite_users_code(
    loops: Loops, made_up: MadeUp, sources: Sources, leave: Callable[[Optional[BaseException]], None]
) -> None:
    """`leave` gets what the script raised, if anything, and does not return."""
    turns = libraries.LibraryTurns(loops, made_up)
    hooks = SimpleNamespace(
        loop=loops.users_loop,
        endless_loop=loops.endless_loop,
        library_items=turns.items,
        library_skips=turns.skips,
        library_batches=sources.stream_of,
        enter=loops.enter,
        reach=loops.branches.reach,
        pull=loops.readings.pull,
        ask=made_up.ask,
        decide=loops.branches.decide,
        compared={}.get,
        read={}.get,  # the quickest way to give back the second argument
    )
    loops.on_first_work = lambda: vars(hooks).update(read=loops.readings.read, compared=loops.readings.compared)
    setattr(builtins, HOOKS, hooks)

    def code_of(path: str) -> Any:
        """None leaves the file to Python, which reports its own errors best."""
        is_library = libraries.has_training_loops(path)
        if not path.endswith(".py") or not (is_library or is_users(path)):
            return None
        try:
            with open(path, "rb") as file:
                source = file.read()
            return (
                libraries.with_loops_followed(source, path) if is_library else rewritten(source, path, loops.branches)
            )
        except (OSError, SyntaxError, ValueError, RecursionError):
            return None

    get_code = SourceFileLoader.get_code  # it is bypassed whole, so that no rewritten code is cached on disk
    loader: Any = SourceFileLoader
    loader.get_code = lambda self, name: code_of(self.path) or get_code(self, name)

    from_file = runpy._get_code_from_file  # type: ignore[attr-defined]

    def code_from_file(*arguments: str) -> Any:
        found, code = from_file(*arguments), code_of(arguments[-1])
        return found if code is None else (code, found[1]) if isinstance(found, tuple) else code

    runpy._get_code_from_file = code_from_file  # type: ignore[attr-defined]

    def take_over(frame: Any, event: str, argument: Any) -> None:
        """Python compiles a script in C, so the first chance to replace it is as its first line is about to run."""
        if event != "call" or frame.f_globals.get("__name__") != "__main__":
            return
        sys.setprofile(None)
        code = frame.f_code
        if frame.f_back is None and os.path.isfile(code.co_filename):
            code = code_of(code.co_filename) or code
        try:
            sys.call_tracing(exec, (code, frame.f_globals))
        except BaseException as error:
            leave(error)
        leave(None)

    sys.setprofile(take_over)
