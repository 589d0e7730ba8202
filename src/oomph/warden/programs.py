"""Hears of each program that the job starts: skips a few, and brings the probe into a Python that would lack it.

The warden cannot give a new environment to a program that is starting, but it can move a pointer in the list of
variables. So the job carries OOMPH_PYTHONPATH, and six letters further on that reads as PYTHONPATH. The script's own
is hidden in the same way, as YTHONPATH, and the probe's sitecustomize puts it back.
"""

import errno
import os
import re
import struct
from contextlib import suppress

from oomph.warden.orders import LAUNCHERS, MADE_UP, Journal, Orders
from oomph.warden.seccomp import Call, Rule

_PYTHON = re.compile(rb"(?:python|pypy)[\d.]*[dmtw]?")
_IGNORES_THE_PATH = re.compile(r"-[bBdiOPqRsuv]*[IES][a-zA-Z]*")
_POINTER = struct.Struct("Q")
_OURS, _THEIRS = "OOMPH_PYTHONPATH=", "PYTHONPATH="

# --allow-network is for downloads. It would also let these start or end work elsewhere, or upload made-up weights.
_ACTS_ELSEWHERE = (*LAUNCHERS, "scancel", "qdel", "shutdown", "poweroff", "reboot", "halt", "systemctl")
_UPLOADS = re.compile(r"curl|wget|ssh|scp|sftp|rsync|rclone|aws|gsutil|gcloud|az|mail|sendmail")
_NOTHING = b"/bin/true"


class Programs:
    def __init__(self, orders: Orders, journal: Journal) -> None:
        self._journal, self._made_up = journal, os.path.join(orders.scratch, MADE_UP)
        self._boot = os.environ[_OURS.rstrip("=")]

    def rules(self) -> dict[str, Rule]:
        return {"execve": Rule(self.start)}

    def start(self, call: Call) -> None:
        given = call.text(call.arguments[0])
        program, name = os.path.join(f"/proc/{call.pid}/cwd", given), os.path.basename(given)
        if not os.path.isfile(program):  # a search of PATH, as a rule
            return
        if name in _ACTS_ELSEWHERE or (_UPLOADS.fullmatch(name) and os.path.exists(self._made_up)):
            self._journal.note("command", name)
            if len(given) < len(_NOTHING):
                raise OSError(errno.EPERM, "")
            call.write(call.arguments[0], _NOTHING + b"\0")
        elif _is_python(program):
            self._start_python(call)

    def _start_python(self, call: Call) -> None:
        words = [text for _, _, text in _strings(call, call.arguments[1])]
        script = next((word for word in words[1:] if word.endswith(".py") or word in ("-c", "-m")), "")
        options = words[1 : words.index(script)] if script else []
        is_shut_out = any(map(_IGNORES_THE_PATH.fullmatch, options)) or not self._restore_path(call)
        # Tools ask a Python about itself with -I -c. A script would train for real.
        if is_shut_out and script.endswith(".py"):
            self._journal.note("unseen", os.path.basename(script))
            raise OSError(errno.EPERM, "")

    def _restore_path(self, call: Call) -> bool:
        variables = _strings(call, call.arguments[2])
        theirs = [variable for variable in variables if variable[2].startswith(_THEIRS)]
        if theirs and theirs[0][2].removeprefix(_THEIRS).split(os.pathsep)[0] == self._boot:
            return True
        ours = next((variable for variable in variables if variable[2].startswith(_OURS)), None)
        if not ours:
            return False
        for slot, pointer, _ in theirs:
            call.write(slot, _POINTER.pack(pointer + 1))
        call.write(ours[0], _POINTER.pack(ours[1] + len(_OURS) - len(_THEIRS)))
        return True


def _is_python(program: str) -> bool:
    """The interpreter itself, or a script that names it. A shim of that name is a shell, which then starts it."""
    with suppress(OSError), open(program, "rb") as file:
        first = file.readline(256)
        named = b"".join(first[2:].split()[:1]) if first.startswith(b"#!") else os.fsencode(program)
        return bool(_PYTHON.fullmatch(os.path.basename(named)))
    return False


def _strings(call: Call, slot: int) -> list[tuple[int, int, str]]:
    """A list that ends with a null pointer: where each pointer is, its value, and its text."""
    found = []
    while slot and (pointer := _POINTER.unpack(call.read(slot, _POINTER.size))[0]):
        found.append((slot, pointer, call.text(pointer)))
        slot += _POINTER.size
    return found
