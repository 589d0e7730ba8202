"""Each way of changing a file, carried out on the overlay's layer. Errors are the ones the system would give."""

import errno
import os
import stat
from contextlib import suppress
from threading import get_ident
from typing import Any, List, Optional, Set

from .overlay import BORROWED, GONE, LINK, Overlay, Place, failure, mode_of, real

LARGEST_COPY = 2 << 30
_CHUNK = 1 << 20


class Changes:
    def __init__(self, overlay: Overlay, allow_write: List[str]) -> None:
        self.overlay = overlay
        self.names: Set[str] = set()  # the last part of each path that this process has changed
        self._any_size = tuple(os.path.join(path, "") for path in allow_write)

    def writable(self, path: Any, flags: int = os.O_CREAT, dir_fd: Optional[int] = None) -> str:
        """Where to open instead. The old contents are copied there first, unless the flags discard them."""
        place = self.overlay.find(path, not flags & (os.O_EXCL | os.O_NOFOLLOW), dir_fd)
        if self.overlay.is_free(place.name) or stat.S_ISCHR(place.mode) or stat.S_ISFIFO(place.mode):
            return place.actual
        if place.mode and flags & os.O_EXCL:
            raise failure(errno.EEXIST, path)
        if place.mode and not stat.S_ISREG(place.mode):
            raise failure(errno.EISDIR if stat.S_ISDIR(place.mode) else errno.EPERM, path)
        if not place.mode and not flags & os.O_CREAT:
            raise failure(errno.ENOENT, path)
        ours = self._room_for(place)
        if place.mode and place.actual != ours:
            largest = None if (place.name + os.sep).startswith(self._any_size) else LARGEST_COPY
            self._copy(None if flags & os.O_TRUNC else place.actual, ours, largest)
        elif stat.S_ISLNK(mode_of(ours)):
            real.unlink(ours)
        return ours

    def writable_folder(self, path: Any) -> str:
        """For native code that makes files in it by names of its own. Missing folders are made."""
        os.makedirs(path, exist_ok=True)
        place = self.overlay.find(path)
        if self.overlay.is_free(place.name):
            return place.name
        ours = self._room_for(place)
        _make_folders(ours)
        return ours

    def make_folder(self, path: Any, mode: int = 0o777, dir_fd: Optional[int] = None) -> None:
        place = self._vacant(path, dir_fd)
        if self.overlay.is_free(place.name):
            real.mkdir(place.name, mode)
            return
        ours = self._room_for(place)
        if stat.S_ISLNK(mode_of(ours)):
            real.unlink(ours)
        real.mkdir(ours, mode | stat.S_IRWXU)
        if self.overlay.find(place.name).actual == place.name:  # a real folder that the job has deleted
            for name in real.listdir(place.name):
                real.symlink(GONE, os.path.join(ours, name))

    def make_link(self, target: Any, path: Any, dir_fd: Optional[int] = None) -> None:
        place = self._vacant(path, dir_fd)
        if self.overlay.is_free(place.name):
            real.symlink(target, place.name)
        else:
            self._mark(place, LINK + os.fsdecode(target))

    def make_hard_link(self, source: Place, path: Any, dir_fd: Optional[int] = None) -> None:
        place = self._vacant(path, dir_fd)
        if self.overlay.is_free(source.actual):
            real.link(source.actual, self.writable(place.name))
        else:
            self.copy(source, place)

    def remove(self, path: Any, is_folder: bool, dir_fd: Optional[int] = None) -> None:
        place = self.overlay.existing(path, False, dir_fd)
        if stat.S_ISDIR(place.mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR, path)
        if self.overlay.is_free(place.name):
            (real.rmdir if is_folder else real.unlink)(place.name)
            return
        if is_folder and self.overlay.names_in(place):
            raise failure(errno.ENOTEMPTY, path)
        if is_folder and place.is_layered:
            ours = self.overlay.in_layer(place.name)
            for marker in real.listdir(ours):
                real.unlink(os.path.join(ours, marker))
            real.rmdir(ours)
        self._forget(place)

    def move(self, source: Place, target: Place) -> None:
        if self.overlay.is_free(source.name) and self.overlay.is_free(target.name):
            real.replace(source.name, target.name)
        elif source.name == target.name:
            return
        elif stat.S_ISDIR(source.mode):
            self._move_folder(source, target)
        elif stat.S_ISDIR(target.mode):
            raise failure(errno.EISDIR, target.name)
        elif source.link is not None:
            if target.mode:
                self.remove(target.name, False)
            self.make_link(source.link, target.name)
            self.remove(source.name, False)
        elif not self._moved_as_it_is(source, target):
            self.copy(source, target)
            self.remove(source.name, False)

    def copy(self, source: Place, target: Place) -> None:
        """A real file cannot change, so the layer borrows it, whatever its size."""
        if not self.overlay.is_free(target.name):
            if self.overlay.is_free(source.actual):
                self._copy(source.actual, self._room_for(target), None)
            else:
                self._mark(target, BORROWED + source.actual)
            return
        if target.link is not None:
            real.unlink(target.name)
        copy_contents(source.actual, target.name)

    def _moved_as_it_is(self, source: Place, target: Place) -> bool:
        """So that a file which is open follows its new name."""
        if not self.overlay.is_free(source.actual):
            return False
        try:
            real.replace(source.actual, target.name if self.overlay.is_free(target.name) else self._room_for(target))
        except OSError:
            return False
        if not self.overlay.is_free(source.name):
            self._forget(source)
        return True

    def _move_folder(self, source: Place, target: Place) -> None:
        if target.name.startswith(source.name + os.sep):
            raise failure(errno.EINVAL, target.name)
        if target.mode:
            self.remove(target.name, True)
        self.make_folder(target.name)
        for name in self.overlay.names_in(source):
            self.move(*(self.overlay.find(os.path.join(side.name, name), False) for side in (source, target)))
        self.remove(source.name, True)

    def _vacant(self, path: Any, dir_fd: Optional[int]) -> Place:
        place = self.overlay.find(path, False, dir_fd)
        if place.mode:
            raise failure(errno.EEXIST, path)
        return place

    def _room_for(self, place: Place) -> str:
        self.names.add(os.path.basename(place.name))
        ours = self.overlay.in_layer(place.name)
        _make_folders(os.path.dirname(ours))
        return ours

    def _forget(self, place: Place) -> None:
        if mode_of(place.name):
            self._mark(place, GONE)
        else:
            with suppress(FileNotFoundError):
                real.unlink(self.overlay.in_layer(place.name))

    def _mark(self, place: Place, marker: str) -> None:
        real.symlink(marker, self._draft())
        real.replace(self._draft(), self._room_for(place))

    def _copy(self, source: Optional[str], ours: str, largest: Optional[int]) -> None:
        if source and largest and real.stat(source).st_size > largest:
            why = "oomph's write guard will not copy a file this large: open it read-only, or give --allow-write"
            raise OSError(errno.EFBIG, why, source)
        copy_contents(source or os.devnull, self._draft())
        real.replace(self._draft(), ours)

    def _draft(self) -> str:
        """Another process must never see half of a change."""
        return os.path.join(self.overlay.scratch, f"draft-{os.getpid()}-{get_ident()}")


def _make_folders(path: str) -> None:
    if not mode_of(path):
        _make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            real.mkdir(path)


def copy_contents(source: str, target: str) -> None:
    """Runs of zeros stay holes, so a checkpoint without data still takes no room."""
    with open(real.open(source, os.O_RDONLY), "rb", 0) as reading:  # noqa: SIM117
        with open(real.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666), "wb") as writing:
            size = os.fstat(reading.fileno()).st_size
            while reading.tell() < size:
                try:
                    writing.seek(reading.seek(reading.tell(), getattr(os, "SEEK_DATA", os.SEEK_SET)))
                except OSError as error:
                    if error.errno == errno.ENXIO:  # only a hole is left
                        break
                chunk = reading.read(_CHUNK)
                if not chunk:
                    break
                writing.write(chunk)
            writing.truncate(size)
