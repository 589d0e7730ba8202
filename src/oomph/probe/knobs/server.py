"""Stops a job just before it first reads its arguments, and goes on from there in a fork for each trial.

Its imports are then paid for once. A fork copies only one thread and shares open files, so a job that has more
than that, or that may have read its arguments already, simply runs on. `oomph.launch.warm` is the other end.
"""

import json
import os
import random
import re
import stat
import sys
import time
from contextlib import suppress
from typing import Any, List, Optional

from ..core import sites
from ..dry.session import DryRun

_POLL_SECONDS = 0.02
_THREADS = 2  # the job's, and the dry run's own, which a fork starts again


class Server:
    def __init__(self, run: DryRun) -> None:
        self._run, self._folder = run, run.settings["serves"]["folder"]
        self._host = int(os.environ.get("OOMPH_KEEPER", 0))  # the parent of the command itself
        can_restore_files = os.environ["OOMPH_BOUNDARY"] == "filter"
        self._is_spent = os.getppid() != self._host or not can_restore_files or not hasattr(os, "register_at_fork")

    def before_parsing(self, given: Optional[List[str]]) -> None:
        """`given` is the list that the parser was handed, if it was not left to read `sys.argv`."""
        is_spent, self._is_spent = self._is_spent, True
        if is_spent or os.getppid() != self._host or not (given is None or given is sys.argv):
            return
        try:
            is_safe = not _may_have_read_arguments() and not _has_open_files() and _has_one_thread(self._run)
        except OSError:
            return
        if is_safe:
            self._serve()

    def _serve(self) -> None:
        """Returns only in a fork."""
        self._run.is_silent, state = True, random.getstate()
        self._tell("ready", sys.argv[1:])
        request = os.path.join(self._folder, "request")
        while os.getppid() == self._host:
            if not os.path.exists(request):
                time.sleep(_POLL_SECONDS)
                continue
            with open(request) as file:
                arguments = json.load(file)
            os.remove(request)
            pid = os.fork()
            if not pid:
                os.setpgid(0, 0)
                random.setstate(state)  # a fork seeds it anew
                self._run.is_silent, sys.argv[1:] = False, arguments
                return
            status = os.waitpid(pid, 0)[1]
            self._tell("ended", [pid, -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)])
        os._exit(3)

    def _tell(self, name: str, value: Any) -> None:
        path = os.path.join(self._folder, name)
        with open(path + ".part", "w") as file:
            json.dump(value, file)
        os.rename(path + ".part", path)


def _may_have_read_arguments() -> bool:
    for module in sites.users_modules():
        with open(sites.file_of(module), "rb") as file:
            if re.search(rb"\.\s*(?:orig_)?argv\b|import\b.*\bargv\b|cmdline|\bgetpid\b", file.read()):
                return True
    return False


def _has_open_files() -> bool:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own
            if descriptor > 2 and not stat.S_ISCHR(os.fstat(descriptor).st_mode):
                return True
    return False


def _has_one_thread(run: DryRun) -> bool:
    """OpenBLAS ends its threads before a fork, so they are counted after one."""
    if len(sys._current_frames()) > _THREADS:
        return False
    pid = os.fork()
    if not pid:
        run.is_silent = True
        os._exit(0)
    os.waitpid(pid, 0)
    return len(os.listdir("/proc/self/task")) <= _THREADS
