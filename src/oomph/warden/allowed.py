"""After the job, makes its changes under --allow-write real: those that it had finished before any value was made up.

Nobody can tell afterwards whether a file holds made-up values, but the time of its last change says when it cannot.
Nor can anybody tell whether a removed file was moved or packed first, so none is removed if such a copy may be dropped.
"""

import math
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from oomph.probe.guard.overlay import BORROWED, GONE, LINK
from oomph.warden.orders import LAYER, MADE_UP, TEMPORARY, Journal, Orders, read_journal


def write_allowed(orders: Orders) -> None:
    writer = _Writer(orders.scratch, orders.allow_write)
    for path in orders.allow_write:
        writer.write(path)


class _Writer:
    def __init__(self, scratch: str, allowed: list[str]) -> None:
        self._layer, self._journal = os.path.join(scratch, LAYER), Journal(scratch)
        marker = os.path.join(scratch, MADE_UP)
        self._made_up_at = os.stat(marker).st_ctime_ns if os.path.exists(marker) else math.inf
        noted = read_journal(scratch)
        self._unfinished = {path.removeprefix(self._layer) for path in noted.get("unfinished", ())}
        self._downloads = set(noted.get("downloaded", ()))
        self._may_remove = True
        self._may_remove = not any(map(self._may_be_a_copy, self._dropped(allowed, os.path.join(scratch, TEMPORARY))))

    def write(self, path: str) -> None:
        if not os.path.lexists(self._layer + path):
            return
        if withheld := self._withheld(path):
            for name in withheld:
                self._journal.note("withheld", name)
            return
        try:
            self._apply(path)
        except OSError as error:
            self._journal.note("unwritten", f"{path} ({error.strerror})")

    def _withheld(self, path: str) -> list[str]:
        """Half of a new folder would pass for a finished cache, and half of a replaced one would lose files."""
        ours = self._layer + path
        if _is_folder(ours) and _is_folder(path) and not self._is_remade(path):
            return []
        changed = list(self._changed(path))
        is_safe = self._may_remove or not (_replaces(ours, path) and _has_contents(path))
        return [] if is_safe and all(map(self._is_true, changed)) else changed

    def _kept(self, path: str) -> Iterator[str]:
        ours = self._layer + path
        if os.path.lexists(ours) and not self._withheld(path):
            yield ours
            for name in os.listdir(ours) if _is_folder(ours) else ():
                yield from self._kept(os.path.join(path, name))

    def _dropped(self, allowed: list[str], temporary: str) -> Iterator[str]:
        kept = {ours for path in allowed for ours in self._kept(path)}
        for folder, _, names in chain(os.walk(self._layer), os.walk(temporary)):
            yield from {os.path.join(folder, name) for name in names} - kept

    def _may_be_a_copy(self, ours: str) -> bool:
        found = os.lstat(ours)
        if stat.S_ISLNK(found.st_mode):
            has_contents = os.readlink(ours).startswith(BORROWED)
        else:
            has_contents = bool(found.st_size and found.st_mtime_ns)
        return has_contents and found.st_ctime_ns < self._made_up_at

    def _changed(self, path: str) -> Iterator[str]:
        ours = self._layer + path
        names = os.listdir(ours) if _is_folder(ours) else []
        for name in names:
            yield from self._changed(os.path.join(path, name))
        if not names and os.lstat(ours).st_mtime_ns:
            yield path

    def _is_true(self, path: str) -> bool:
        changed_at = os.lstat(self._layer + path).st_ctime_ns
        is_early = changed_at < self._made_up_at and path not in self._unfinished
        return is_early or f"{changed_at} {path}" in self._downloads

    def _is_remade(self, folder: str) -> bool:
        paths = (os.path.join(folder, name) for name in os.listdir(self._layer + folder))
        return _is_opaque(self._layer + folder) or any(_is_gone(self._layer + p) and self._is_true(p) for p in paths)

    def _apply(self, path: str) -> None:
        ours = self._layer + path
        if _is_folder(ours):
            if not _is_folder(path):
                self._remove(path)
                os.mkdir(path)
            for name in sorted(os.listdir(ours), key=lambda name: _is_gone(os.path.join(ours, name))):
                self.write(os.path.join(path, name))
            for name in set(os.listdir(path)) - set(os.listdir(ours)) if _is_opaque(ours) else ():
                self._remove(os.path.join(path, name))
        elif _is_gone(ours):
            self._remove(path)
        elif os.lstat(ours).st_mtime_ns and (os.path.islink(ours) or os.path.isfile(ours)):
            self._replace(path, ours)

    def _remove(self, path: str) -> None:
        if os.path.lexists(path):
            (shutil.rmtree if _is_folder(path) else os.unlink)(path)
            self._journal.note("removed", path)

    def _replace(self, path: str, ours: str) -> None:
        """Whole or not at all."""
        link = os.readlink(ours) if os.path.islink(ours) else ""
        with tempfile.TemporaryDirectory(prefix=".oomph-", dir=os.path.dirname(path)) as folder:
            draft = os.path.join(folder, "draft")
            if link.startswith(BORROWED):
                shutil.copy2(link.removeprefix(BORROWED), draft)
            elif link:
                os.symlink(link.removeprefix(LINK), draft)
            else:
                shutil.copy(ours, draft)
            if _is_folder(path):
                self._remove(path)
            os.replace(draft, path)
        self._journal.note("written", path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _replaces(ours: str, path: str) -> bool:
    """Whether all that is at `path` would go, other than by a file being written over."""
    if _is_folder(ours) and _is_folder(path):
        return _is_opaque(ours) or set(os.listdir(path)) <= set(os.listdir(ours))
    return _is_gone(ours) or _is_folder(ours) != _is_folder(path)


def _has_contents(path: str) -> bool:
    """A stale lock has none."""
    if _is_folder(path):
        return any(_has_contents(os.path.join(path, name)) for name in os.listdir(path))
    return os.path.isfile(path) and bool(os.path.getsize(path))


def _is_opaque(ours: str) -> bool:
    """How overlayfs marks a folder that was removed and made again."""
    with suppress(OSError, AttributeError):
        return os.getxattr(ours, "user.overlay.opaque") == b"y"
    return False


def _is_gone(ours: str) -> bool:
    """overlayfs marks a removal with a device, and the guard's own layer with a link."""
    mode = os.lstat(ours).st_mode
    return stat.S_ISCHR(mode) or (stat.S_ISLNK(mode) and os.readlink(ours).startswith(GONE))
