"""Builds a root in which every folder is an overlay: the real one below, and the job's changes above it.

The kernel will not show an ordinary user what a mount covers, so a folder with a mount somewhere inside cannot be
overlaid whole. It is rebuilt entry by entry instead, in the layer itself, which also serves as the new root.
"""

import os
import re
import stat
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatch

from oomph.warden import kernel
from oomph.warden.orders import LAYER, UNCHANGED, Unavailable

_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_HARMLESS_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "dxg", "kfd", "renderD*")
_SETTINGS = ("sys", "sysrq-trigger", "irq", "bus")  # what root could change through /proc


def is_harmless_device(path: str) -> bool:
    return any(fnmatch(os.path.basename(path), pattern) for pattern in _HARMLESS_DEVICES)


class Root:
    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._layer, self._root = os.path.join(scratch, LAYER), os.path.join(scratch, "root")
        self._points = _mount_points()

    def enter(self, written: Iterable[str], sockets: Iterable[str]) -> None:
        """`written` are folders that the job is likely to write in, and `sockets` are those that it may reach."""
        here = os.getcwd()
        _mount(None, "/", flags=_RECURSIVE | _PRIVATE)
        # An overlay cannot take over another user's folder on the way to a file, so those are made beforehand.
        for folder in filter(os.path.isdir, [here, *written]):
            self._mirror(os.path.realpath(folder))
        os.mkdir(self._root)
        _mount(self._layer, self._root, flags=_BIND)
        self._rebuild("/")
        if not os.path.exists(self._root + here) or os.statvfs(self._root + here).f_flag & ~os.statvfs(here).f_flag & 1:
            raise Unavailable(f"overlayfs does not work on {here}")
        _mount(self._scratch, self._root + self._scratch, flags=_BIND)
        for path in sockets:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(path).st_mode):
                    self._bind_file(os.path.realpath(path))
        os.chroot(self._root)
        os.chdir(here)

    def _mirror(self, folder: str) -> None:
        ours = self._layer + folder
        if not os.path.isdir(ours):
            self._mirror(os.path.dirname(folder))
            os.mkdir(ours)
        found = os.stat(folder)
        with suppress(OSError):  # only root can give it to another
            os.chown(ours, found.st_uid, found.st_gid)
        os.chmod(ours, stat.S_IMODE(found.st_mode) | stat.S_IRWXU)

    def _rebuild(self, folder: str) -> None:
        for name in os.listdir(folder):
            path = os.path.join(folder, name)
            if path == "/proc":
                self._mount_processes()
                continue
            try:
                mode = os.lstat(path).st_mode
            except OSError:  # gone, or another user's mount
                continue
            if stat.S_ISDIR(mode):
                self._add_folder(path)
            elif os.path.lexists(self._layer + path):
                continue
            elif stat.S_ISLNK(mode):
                os.symlink(os.readlink(path), self._layer + path)
                os.utime(self._layer + path, UNCHANGED, follow_symlinks=False)
            elif stat.S_ISREG(mode) or (stat.S_ISCHR(mode) and is_harmless_device(path)):
                self._bind_file(path)

    def _add_folder(self, folder: str) -> None:
        self._mirror(folder)
        target = self._root + folder
        if folder == "/dev/pts":
            _mount("devpts", target, "devpts", options="newinstance,ptmxmode=0666")
            with suppress(FileExistsError):
                os.symlink("pts/ptmx", self._layer + "/dev/ptmx")
            os.utime(self._layer + "/dev/ptmx", UNCHANGED, follow_symlinks=False)
        elif not os.access(folder, os.X_OK):
            return
        elif folder == "/sys" or not os.access(folder, os.R_OK):
            self._bind_read_only(folder)
        elif folder == "/dev/dri" or any(point.startswith(folder + "/") for point in self._points):
            self._rebuild(folder)
        else:
            try:
                self._overlay(folder)
            except OSError:  # as on FAT, and on some network file systems
                self._bind_read_only(folder)

    def _overlay(self, folder: str) -> None:
        work = tempfile.mkdtemp(prefix="work-", dir=self._scratch)
        lower, upper, work = (re.sub(r"([\\,:])", r"\\\1", path) for path in (folder, self._layer + folder, work))
        # Without `volatile`, leaving would wait until all of the scratch folder's disk had been written out.
        options = f"lowerdir={lower},upperdir={upper},workdir={work},userxattr,volatile,index=off"
        _mount("overlay", self._root + folder, "overlay", _NO_DEVICES, options)

    def _mount_processes(self) -> None:
        target = self._root + "/proc"
        os.mkdir(target)
        _mount("proc", target, "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC)
        for path in filter(os.path.exists, (os.path.join(target, name) for name in _SETTINGS)):
            _mount(path, path, flags=_BIND)
            _make_read_only(path)

    def _bind_file(self, path: str) -> None:
        if not os.path.lexists(self._root + path):
            os.mknod(self._root + path)
            os.utime(self._root + path, UNCHANGED)
        self._bind_read_only(path)

    def _bind_read_only(self, path: str) -> None:
        _mount(path, self._root + path, flags=_BIND | _RECURSIVE)
        _make_read_only(self._root + path)
        for point in self._points:
            if point.startswith(path + "/") and os.path.ismount(self._root + point):
                _make_read_only(self._root + point)


def _mount_points() -> set[str]:
    with open("/proc/self/mountinfo", "rb") as file:
        escaped = [line.split()[4] for line in file]
    return {os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), point)) for point in escaped}


def _make_read_only(point: str) -> None:
    """An ordinary user must repeat the limits that the mount has."""
    limits = os.statvfs(point).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
    _mount(None, point, flags=_REMOUNT | _BIND | _READ_ONLY | limits)


def _mount(source: str | None, target: str, kind: str | None = None, flags: int = 0, options: str = "") -> None:
    source_name, kind_name = (text and os.fsencode(text) for text in (source, kind))
    kernel.call("mount", source_name, os.fsencode(target), kind_name, flags, os.fsencode(options))
