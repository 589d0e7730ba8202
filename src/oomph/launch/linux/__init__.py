"""All that oomph's own process asks of Linux, and what it gets elsewhere. The probe's is probe/core/linux.py."""

import os
import sys
from typing import TYPE_CHECKING

from oomph.launch.linux.cgroup import Cgroup
from oomph.model.errors import OomphError

if TYPE_CHECKING:
    import psutil

__all__ = [
    "Cgroup",
    "cores",
    "is_here",
    "memory_of",
    "mounts_on_demand",
    "refuse_windows",
]

_SYSTEM: str = sys.platform


def is_here() -> bool:
    return _SYSTEM == "linux"


def refuse_windows() -> None:
    """Windows sets aside memory for all of a mapping, and the write guard needs a POSIX shell and links."""
    if _SYSTEM == "win32":
        raise OomphError("A dry run does not work on Windows.", "Run it in WSL, which needs no GPU for this.")


def mounts_on_demand() -> bool:
    """Whether folders appear when they are first asked for, as on many clusters. Namespaces would lack them."""
    import psutil

    points = (mount.mountpoint for mount in psutil.disk_partitions(all=True) if mount.fstype == "autofs")
    return any(not f"{point}/".startswith(("/proc/", "/boot/", "/efi/")) for point in points)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if is_here() else os.cpu_count() or 1


def memory_of(process: "psutil.Process") -> int:
    """Forked workers share most of their pages, so adding up resident memory would count those again."""
    return int(getattr(process.memory_full_info(), "pss", 0) if is_here() else process.memory_info().rss)
