"""Stays with a job until it ends, or until the host lets go of it."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from oomph.warden.orders import KILLED, Journal, Orders, Outcome


def keep_unheld(orders: Orders, command: list[str]) -> Outcome:
    """Where the kernel holds nothing, and the user has said to go on."""
    Journal(orders.scratch).note("boundary", "python")
    try:
        job = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        return Outcome(start_error=error.errno or 0)
    try:
        return first_of(lambda: Outcome(job.wait()))
    finally:
        with suppress(OSError):
            os.killpg(job.pid, signal.SIGKILL)


def first_of(*tasks: Callable[[], Outcome | None]) -> Outcome:
    """Runs each on a thread, until one has an outcome or fails, or the host closes standard input by dying or not."""
    results: SimpleQueue[Outcome | Exception] = SimpleQueue()

    def run(task: Callable[[], Outcome | None]) -> None:
        try:
            if outcome := task():
                results.put(outcome)
        except Exception as error:
            results.put(error)

    for task in (*tasks, _until_the_host_lets_go):
        threading.Thread(target=run, args=[task], daemon=True).start()
    result = results.get()
    if isinstance(result, Exception):
        raise result
    return result


def _until_the_host_lets_go() -> Outcome:
    os.read(0, 1)
    return Outcome(KILLED)
