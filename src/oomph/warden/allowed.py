"""After the job, makes its changes under --allow-write real: those that it had finished before any value was made up.

Nobody can tell afterwards whether a file holds made-up values, but the time of its last change says when it cannot.
"""

import math
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress

from oomph.probe.guard.overlay import BORROWED, GONE, LINK
from oomph.warden.orders import LAYER, MADE_UP, Journal, Orders, read_journal


def write_allowed(orders: Orders) -> None:
    writer = _Writer(orders.scratch)
    for path in orders.allow_write:
        writer.write(path)


class _Writer:
    def __init__(self, scratch: str) -> None:
        self._layer, self._journal = os.path.join(scratch, LAYER), Journal(scratch)
        marker = os.path.join(scratch, MADE_UP)
        self._made_up_at = os.stat(marker).st_ctime_ns if os.path.exists(marker) else math.inf
        noted = read_journal(scratch)
        self._unfinished = {path.removeprefix(self._layer) for path in noted.get("unfinished", ())}
        self._downloads = set(noted.get("downloaded", ()))

    def write(self, path: str) -> None:
        ours = self._layer + path
        if not os.path.lexists(ours):
            return
        # Half of a new folder would pass for a finished cache, and half of a replaced one would lose files.
        is_whole = not (_is_folder(ours) and _is_folder(path)) or self._is_remade(path)
        changed = list(self._changed(path)) if is_whole else []
        if not all(map(self._is_true, changed)):
            for name in changed:
                self._journal.note("withheld", name)
            return
        try:
            self._apply(path)
        except OSError as error:
            self._journal.note("unwritten", f"{path} ({error.strerror})")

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


def _is_opaque(ours: str) -> bool:
    """How overlayfs marks a folder that was removed and made again."""
    with suppress(OSError, AttributeError):
        return os.getxattr(ours, "user.overlay.opaque") == b"y"
    return False


def _is_gone(ours: str) -> bool:
    """overlayfs marks a removal with a device, and the guard's own layer with a link."""
    mode = os.lstat(ours).st_mode
    return stat.S_ISCHR(mode) or (stat.S_ISLNK(mode) and os.readlink(ours).startswith(GONE))
