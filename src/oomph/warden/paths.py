"""Turns the path in a system call into the absolute one that its caller means."""

import errno
import os
import re

from oomph.warden import family
from oomph.warden.seccomp import Call

HERE = -100  # AT_FDCWD
_STREAMS = {"/dev/stdin": 0, "/dev/stdout": 1, "/dev/stderr": 2}
_OWN = re.compile(r"/(?:proc/(?:thread-)?self|dev(?=/fd/))(?=/)")
_OPEN_ELSEWHERE = re.compile(r"(/proc/\d+/(?:task/\d+/)?(?:fd/\d+|cwd|root))(/.*)?", re.DOTALL)


class Paths:
    """A process cannot be moved into a folder that exists only in the layer, so where it thinks it is is kept here."""

    def __init__(self) -> None:
        self._believed: dict[int, str | None] = {}

    def believed_folder(self, pid: int) -> str | None:
        """None where the kernel has it right."""
        while self._believed and pid:
            process = family.status_of(pid, "Tgid")
            if process in self._believed:
                return self._believed[process]
            pid = family.status_of(pid, "PPid")
        return None

    def move(self, pid: int, folder: str | None) -> None:
        if folder != self.believed_folder(pid):
            self._settle_children(pid)
            self._believed[family.status_of(pid, "Tgid")] = folder

    def leave(self, pid: int) -> None:
        """The process is ending, so its children will have another parent, and its number another owner."""
        if self.believed_folder(pid):
            self._settle_children(pid)
        self._believed.pop(family.status_of(pid, "Tgid"), None)

    def _settle_children(self, pid: int) -> None:
        """They stay where they are, whatever their parent does next."""
        folder, process = self.believed_folder(pid), family.status_of(pid, "Tgid")
        for child in family.everyone():
            if family.status_of(child, "PPid") == process:
                self._believed.setdefault(child, folder)

    def whole(self, call: Call, folder: int, given: str) -> tuple[str, bool]:
        """Also says whether the kernel would start from the same place."""
        if given.startswith("/"):
            return given, True
        if folder != HERE:
            start, is_same = descriptor_path(call.pid, folder), True
        elif believed := self.believed_folder(call.pid):
            start, is_same = believed, False
        else:
            start, is_same = os.readlink(f"/proc/{call.pid}/cwd"), True
        return os.path.join(start, given) if given else start, is_same


def descriptor_path(pid: int, descriptor: int) -> str:
    """For a pipe or a socket, this is no absolute path."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except FileNotFoundError:
        raise OSError(errno.EBADF, "") from None


def through_proc(pid: int, path: str) -> str:
    """Follows /dev/stdout, /proc/self/fd/3 and their kind as the kernel would for that process."""
    if path in _STREAMS:
        path = f"/dev/fd/{_STREAMS[path]}"
    if own := _OWN.match(path):
        path = f"/proc/{pid}{path[own.end() :]}"
    if link := _OPEN_ELSEWHERE.fullmatch(path):
        return os.readlink(link[1]) + (link[2] or "")
    return path
