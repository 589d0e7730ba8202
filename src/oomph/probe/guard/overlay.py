"""The file system as the job believes it to be: the real one, under a layer of its own changes.

The layer mirrors absolute paths inside the scratch folder, so every process of the job sees the same one.
A symbolic link there is a marker that the system cannot follow, so nothing can write through it.
"""

import errno
import os
import stat
from types import SimpleNamespace
from typing import Any, List, NamedTuple, Optional

from ..core.linux import KERNELS_PATHS, path_of

# Taken before they are replaced.
real = SimpleNamespace(**vars(os))

GONE, LINK, BORROWED = "/dev/null/gone:", "/dev/null/link:", "/dev/null/borrowed:"
_MOST_LINKS = 40


class Place(NamedTuple):
    name: str  # absolute, with links resolved
    actual: str  # where its contents are
    mode: int  # 0 if there is nothing by that name
    link: Optional[str] = None
    is_layered: bool = False  # the layer has an entry by that name
    is_plain: bool = True  # the system would find the same by itself


_ROOT = Place(os.sep, os.sep, stat.S_IFDIR, None, True)


def failure(number: int, path: Any) -> OSError:
    return OSError(number, os.strerror(number), os.fspath(path))


def mode_of(path: str) -> int:
    try:
        return int(real.lstat(path).st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return 0


class Overlay:
    def __init__(self, scratch: str) -> None:
        self.scratch = os.path.realpath(scratch)
        self._layer = os.path.join(self.scratch, "files")
        os.makedirs(self._layer, exist_ok=True)

    def is_free(self, path: str) -> bool:
        """Whether it may really be changed."""
        return (path + os.sep).startswith(self.scratch + os.sep) or path.startswith(KERNELS_PATHS)

    def in_layer(self, name: str) -> str:
        return self._layer + name

    def outside_layer(self, path: str) -> str:
        if not (path + os.sep).startswith(self._layer + os.sep):
            return path
        return path[len(self._layer) :] or os.sep

    def find(self, path: Any, follow: bool = True, dir_fd: Optional[int] = None) -> Place:
        """Raises what the system would if a folder on the way is missing."""
        given = os.fsdecode(path)
        if not given:
            raise failure(errno.ENOENT, path)
        if not os.path.isabs(given):
            given = os.path.join(real.getcwd() if dir_fd is None else path_of(dir_fd), given)
        if given.startswith(KERNELS_PATHS):
            return Place(given, given, mode_of(given))
        name = self.outside_layer(given)
        is_plain, links = name == given, 0
        trail, pending = [_ROOT], _parts(name)
        while pending:
            part, folder = pending.pop(), trail[-1]
            if not stat.S_ISDIR(folder.mode):
                raise failure(errno.ENOTDIR if folder.mode else errno.ENOENT, path)
            if part == os.pardir:
                trail = trail[:-1] or trail
                continue
            place = self.child(folder, part)
            is_plain = is_plain and place.is_plain
            if place.link is None or not (pending or follow):
                trail.append(place)
                continue
            links += 1
            if links > _MOST_LINKS:
                raise failure(errno.ELOOP, path)
            target = self.outside_layer(place.link)
            if target.startswith(KERNELS_PATHS) and not pending:
                return Place(target, target, mode_of(target), is_plain=is_plain)
            trail = [_ROOT] if os.path.isabs(target) else trail
            pending += _parts(target)
        return trail[-1]._replace(is_plain=is_plain)

    def child(self, folder: Place, part: str) -> Place:
        name = os.path.join(folder.name, part)
        ours = self.in_layer(name)
        our_mode = mode_of(ours) if folder.is_layered else 0
        if stat.S_ISLNK(our_mode):
            marker = real.readlink(ours)
            if marker.startswith(GONE):
                return Place(name, ours, 0, None, True, False)
            if marker.startswith(BORROWED):
                return Place(name, marker[len(BORROWED) :], stat.S_IFREG, None, True, False)
            return Place(name, ours, our_mode, marker[len(LINK) :] if marker.startswith(LINK) else marker, True, False)
        is_real_folder = folder.actual == folder.name
        mode = mode_of(name) if is_real_folder else 0
        if not is_real_folder or (our_mode and not (stat.S_ISDIR(our_mode) and stat.S_ISDIR(mode))):
            return Place(name, ours, our_mode, None, bool(our_mode), False)
        return Place(name, name, mode, real.readlink(name) if stat.S_ISLNK(mode) else None, bool(our_mode))

    def existing(self, path: Any, follow: bool = True, dir_fd: Optional[int] = None) -> Place:
        place = self.find(path, follow, dir_fd)
        if not place.mode:
            raise failure(errno.ENOENT, path)
        return place

    def readable(self, path: Any, follow: bool = True, dir_fd: Optional[int] = None) -> Any:
        """What to give the system in place of `path`."""
        place = self.find(path, follow, dir_fd)
        if not place.is_plain and not place.mode:
            raise failure(errno.ENOENT, path)
        return path if place.is_plain else place.actual

    def names_in(self, folder: Place) -> List[str]:
        names: List[str] = real.listdir(folder.actual)
        if not folder.is_layered:
            return names
        ours = set(real.listdir(self.in_layer(folder.name)))
        return [name for name in names if name not in ours] + [n for n in sorted(ours) if self.child(folder, n).mode]


def _parts(path: str) -> List[str]:
    """Last first, to be popped."""
    return [part for part in reversed(path.split(os.sep)) if part not in ("", os.curdir)]
