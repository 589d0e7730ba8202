"""Runs a command as on another kind of machine, or as an ordinary user: machines.py MACHINE USER COMMAND..."""

import ctypes
import errno
import os
import stat
import struct
import sys
from pathlib import Path

ORDINARY = 4321
ROOT = Path(__file__).resolve().parents[2]
_UNSHARE, _MOUNT, _SECCOMP = {"x86_64": (272, 165, 317), "aarch64": (97, 40, 277)}[os.uname().machine]
# What each lacks. Docker has no namespaces, and WSL may have taken the one seccomp listener for itself.
LACKS = {
    "linux": (),
    "container": (_UNSHARE, _MOUNT),
    "no-listener": (_SECCOMP,),
    "bare": (_UNSHARE, _MOUNT, _SECCOMP),
}
libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def refuse(calls):
    lines = [(0x20, 0, 0, 0)]
    for number in calls:
        lines += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in [*lines, (6, 0, 0, 0x7FFF0000)]))
    check(libc.prctl(38, 1, 0, 0, 0))
    check(libc.prctl(22, 2, struct.pack("HP", len(lines) + 1, ctypes.addressof(code)), 0, 0))


def mount(source, target, kind=None, flags=0):
    check(libc.mount(os.fsencode(source), os.fsencode(target), kind, ctypes.c_ulong(flags), None))


def become_ordinary():
    """Python or the checkout may be in root's home. For this process alone, a folder with only those covers it."""
    needed = {Path(sys.base_prefix).resolve(), ROOT}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & stat.S_IXOTH}
    if closed:
        check(libc.unshare(1 << 17))
        mount("none", "/", flags=1 << 14 | 1 << 18)
        needed = {path: os.open(path, os.O_PATH) for path in needed if closed & set(path.parents)}
        for folder in sorted(closed):
            if folder.exists():
                mount("tmpfs", folder, b"tmpfs")
        for path, descriptor in needed.items():
            path.mkdir(parents=True, exist_ok=True)
            mount(f"/proc/self/fd/{descriptor}", path, flags=1 << 12)
    os.setgroups([ORDINARY + 1])
    os.setgid(ORDINARY)
    os.setuid(ORDINARY)
    os.environ.update(HOME=os.path.dirname(os.getcwd()), USER="someone", LOGNAME="someone")


if __name__ == "__main__":
    machine, user, *command = sys.argv[1:]
    if user == "ordinary" and not os.geteuid():
        become_ordinary()
    if LACKS[machine]:
        refuse(LACKS[machine])
    os.execv(command[0], command)
