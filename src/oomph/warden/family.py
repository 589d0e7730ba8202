"""Which processes are the job's. The warden adopts orphans, so they are exactly its descendants."""

import os
import signal
from contextlib import suppress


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
