"""Which processes are the job's. The warden adopts orphans, so they are exactly its descendants."""

import os
import signal
import time
from contextlib import suppress

_IDLE_SECONDS, _BUSY_SECONDS, _PAUSE = 2, 0.1, 0.05  # busy is this much of a processor within that long
_TICKS, _AT_A_DISK = slice(11, 15), b"D"


def status_of(pid: int, field: str) -> int:
    """A number from /proc/PID/status, such as PPid or Tgid. 0 if there is no such process or thread."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return int(file.read().partition(f"\n{field}:".encode())[2].split()[0])
    return 0


def is_own(pid: int) -> bool:
    while pid := status_of(pid, "PPid"):
        if pid == os.getpid():
            return True
    return False


def everyone() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]


def members() -> list[int]:
    return list(filter(is_own, everyone()))


def wait_while_busy() -> None:
    """For what a script left in the background. Its training is busy, and a server such as TensorBoard soon is not."""
    least, used, busy_at = _BUSY_SECONDS * os.sysconf("SC_CLK_TCK"), 0, time.monotonic()
    with suppress(ChildProcessError):
        while time.monotonic() - busy_at < _IDLE_SECONDS:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            time.sleep(_PAUSE)
            rows = list(filter(None, map(_figures, members())))
            using = sum(int(ticks) for row in rows for ticks in row[_TICKS])
            if abs(using - used) > least or any(row[0] == _AT_A_DISK for row in rows):
                used, busy_at = using, time.monotonic()


def name_of(pid: int) -> str:
    with suppress(OSError), open(f"/proc/{pid}/comm", errors="replace") as file:
        return file.read().strip()
    return ""


def _figures(pid: int) -> list[bytes]:
    """Those of /proc/PID/stat, from the state on."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b")")[2].split()
    return []


def end_all() -> None:
    """Until none is left, since one may fork meanwhile."""
    with suppress(ChildProcessError):
        while True:
            for pid in members():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
