"""overlayfs copies a whole file before it is opened for writing, renamed or linked. A data set would fill the disk."""

import errno
import os
from contextlib import suppress
from functools import partial

from oomph.warden.orders import LARGEST_COPY, LAYER, Journal, Orders
from oomph.warden.paths import HERE, Paths
from oomph.warden.seccomp import Call, Rule

_WRITING = os.O_WRONLY | os.O_RDWR


class Copies:
    def __init__(self, orders: Orders, journal: Journal) -> None:
        self._journal, self._layer, self._paths = journal, os.path.join(orders.scratch, LAYER), Paths()
        self._any_size = tuple(os.path.join(path, "") for path in (orders.scratch, *orders.allow_write))

    def rules(self) -> dict[str, Rule]:
        return {
            "open": Rule(partial(self._open, 0), any_of=(1, _WRITING)),
            "openat": Rule(partial(self._open, 1), any_of=(2, _WRITING)),
            **dict.fromkeys(("rename", "link"), Rule(partial(self._refuse_large, 0))),
            **dict.fromkeys(("renameat", "renameat2", "linkat"), Rule(partial(self._refuse_large, 1))),
        }

    def _open(self, index: int, call: Call) -> None:
        if not call.integer(index + 1) & os.O_TRUNC:
            self._refuse_large(index, call)

    def _refuse_large(self, index: int, call: Call) -> None:
        size = 0
        with suppress(OSError):  # the kernel will say what is wrong
            path, _ = self._paths.whole(call, call.integer(0) if index else HERE, call.text(call.arguments[index]))
            size = os.stat(path, follow_symlinks=call.name.startswith("open")).st_size
        if size > LARGEST_COPY:
            path = os.path.realpath(path)
            if not os.path.lexists(self._layer + path) and not f"{path}/".startswith(self._any_size):
                self._journal.note("large", path)
                raise OSError(errno.EFBIG, "")
