"""The warden's outermost process: tries each boundary in a child, and tidies up after the job."""

import json
import os
import shutil
import stat
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from oomph.warden.orders import (
    GIVEN,
    KILLED,
    LAYER,
    OUTCOME,
    TEMPORARY,
    UNCHANGED,
    Boundary,
    Orders,
    Outcome,
    Unavailable,
)

_LONGEST_TEMPORARY = 40  # multiprocessing puts sockets under it, and a socket's path has at most 107 bytes


def main() -> None:
    """The arguments are the orders and then the command. The job is ended when standard input closes."""
    orders, command = Orders(*json.loads(sys.argv[1])), sys.argv[2:]
    reasons = []
    for boundary in orders.boundaries:
        outcome = _attempt(boundary, orders, command)
        if not outcome.unavailable:
            break
        reasons.append(outcome.unavailable)
    else:
        outcome = Outcome(unavailable=", and ".join(dict.fromkeys(reasons)))
    if os.getppid() != orders.host:
        _remove(orders.scratch)
        return
    if orders.allow_write and outcome.status not in (None, KILLED):
        from oomph.warden.allowed import write_allowed

        write_allowed(orders)
    with open(os.path.join(orders.scratch, OUTCOME), "w") as file:
        json.dump(outcome, file)


def _attempt(boundary: Boundary, orders: Orders, command: list[str]) -> Outcome:
    _start_layer(orders.scratch)
    reading, writing = os.pipe()
    with _temporary_folder(boundary, orders.scratch) as temporary:
        child = os.fork()
        if not child:
            try:
                os.environ.update(OOMPH_BOUNDARY=boundary, **temporary)
                os.write(writing, json.dumps(_keep(boundary, orders, command)).encode())
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading, "rb") as file:
            told = file.read()
        os.waitpid(child, 0)
    return Outcome(*json.loads(told)) if told else Outcome(KILLED)


def _keep(boundary: Boundary, orders: Orders, command: list[str]) -> Outcome:
    try:
        if boundary == "python":
            from oomph.warden.keeper import keep_unheld

            return keep_unheld(orders, command)
        from oomph.warden.boundaries import keep_behind_filter, keep_in_namespaces

        return (keep_in_namespaces if boundary == "namespaces" else keep_behind_filter)(orders, command)
    except Unavailable as reason:
        return Outcome(unavailable=str(reason))


def _start_layer(scratch: str) -> None:
    def copy(source: str, target: str) -> None:
        os.utime(shutil.copy(source, target), UNCHANGED)

    _remove(os.path.join(scratch, LAYER))
    shutil.copytree(os.path.join(scratch, GIVEN), os.path.join(scratch, LAYER), copy_function=copy)


@contextmanager
def _temporary_folder(boundary: Boundary, scratch: str) -> Iterator[dict[str, str]]:
    """The job's TMPDIR. Only in namespaces can it be the user's own, since elsewhere a socket there would be real."""
    folder = users = os.path.dirname(scratch)
    if boundary != "namespaces":
        folder = os.path.join(scratch, TEMPORARY)
        _remove(folder)
        os.mkdir(folder)
        for name in os.listdir(users) if "TMPDIR" in os.environ else ():  # a cluster's job may have its data there
            os.symlink(os.path.join(users, name), os.path.join(folder, name))
    link = os.path.join("/tmp", f"{os.path.basename(scratch)}-tmp")
    if len(os.fsencode(folder)) <= _LONGEST_TEMPORARY or not os.access("/tmp", os.W_OK):
        yield {} if folder == users else {"TMPDIR": folder}
        return
    os.symlink(folder, link)
    try:
        yield {"TMPDIR": link}
    finally:
        os.unlink(link)


def _remove(folder: str) -> None:
    """An overlay's working folders, and some of a job's, cannot be entered as they are."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
