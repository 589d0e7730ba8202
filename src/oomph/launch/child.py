"""Runs the command so that signals and exit status behave as they would without oomph."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import NoReturn

from oomph.model.errors import CannotStartError

_RELAYED = ("SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGQUIT", "SIGALRM")
_WITNESS_SECONDS = 0.1


def run_child(command: tuple[str, ...], environment: dict[str, str] | None, poll: Callable[[int], float]) -> int:
    """`poll` gets the child's id, and returns the seconds until its next call. A negative status is a signal."""
    news: SimpleQueue[int | None] = SimpleQueue()
    with ExitStack() as cleanup:
        for number in (getattr(signal, name) for name in _RELAYED if hasattr(signal, name)):
            # A child inherits an ignored signal, as under nohup, but not a handler.
            if signal.getsignal(number) != signal.SIG_IGN:
                cleanup.callback(signal.signal, number, signal.signal(number, lambda number, _: news.put(number)))
        witness = _Witness()
        cleanup.callback(witness.dismiss)
        child = _start(command, environment)
        threading.Thread(target=lambda: (child.wait(), news.put(None)), daemon=True).start()  # type: ignore[func-returns-value]
        wait = 0.5
        while child.returncode is None:
            try:
                received = news.get(timeout=wait)
            except Empty:
                wait = poll(child.pid)
                continue
            if received and os.name == "posix" and not witness.saw_it_too():
                child.send_signal(received)
        return int(child.returncode)


def _start(command: tuple[str, ...], environment: dict[str, str] | None) -> subprocess.Popen[bytes]:
    try:
        return subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        status = 127 if isinstance(error, FileNotFoundError) else 126
        raise CannotStartError(*why_not_started(command[0], error, "run"), status) from None


def why_not_started(program: str, error: OSError, verb: str) -> tuple[str, str]:
    """The message and its hint."""
    is_missing = isinstance(error, FileNotFoundError)
    if re.match(r"\w+=", program):
        hint = f"A variable goes before oomph: {program.split()[0]} oomph {verb} ..."
    elif not is_missing:
        hint = f"Put its interpreter first, as in: oomph {verb} -- bash go.sh"
    elif " " in program:
        hint = "Leave out the quotes around the command, or put bash -c before them."
    elif program.startswith(("python", "torchrun", "accelerate")):
        hint = "Activate the environment that you train in, or give the program's whole path."
    else:
        hint = "Check the command after --."
    return f"{program}: command not found." if is_missing else f"Cannot run {program}: {error.strerror}.", hint


class _Witness:
    """An idle process in our group. A signal that ends it went to the whole group, as Ctrl-C does, so the
    job has it already; passing it on would turn one interrupt into two."""

    def __init__(self) -> None:
        self._process = self._start()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        cat = shutil.which("cat", path=os.defpath)
        with suppress(OSError):
            return (
                subprocess.Popen([cat], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
                if cat
                else None
            )
        return None

    def saw_it_too(self) -> bool:
        if self._process is None:
            return False
        try:
            self._process.wait(_WITNESS_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        self.dismiss()
        self._process = self._start()
        return True

    def dismiss(self) -> None:
        if self._process:
            self._process.communicate()


def exit_as(status: int) -> NoReturn:
    """A job that a signal ended is told from one that exited, so oomph ends by the same signal."""
    if status < 0 and os.name == "posix":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # ours would replace the job's core file
        with suppress(OSError, ValueError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status if status >= 0 else 128 - status)
