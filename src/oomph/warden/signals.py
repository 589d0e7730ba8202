"""Keeps the job from signalling or otherwise changing a process that is not its own.

Such a call seems to succeed, so that a script which first stops the earlier run goes on to start its own.
"""

import errno
import os
import signal
import struct
from contextlib import suppress
from functools import partial

from oomph.warden import family
from oomph.warden.orders import Journal
from oomph.warden.seccomp import Call, Rule

_ONE_PROCESS, _REMOVE = 0, 0  # PRIO_PROCESS, IPC_RMID
_FLAGS_AT, _FLAGS, _RESTART = 8, struct.Struct("Q"), 0x10000000  # in struct sigaction


class Signals:
    def __init__(self, journal: Journal, is_in_namespaces: bool) -> None:
        self._journal, self._is_in_namespaces = journal, is_in_namespaces
        self._ended: set[int] = set()

    def rules(self) -> dict[str, Rule]:
        rules = {"kill": Rule(self._kill), "rt_sigaction": Rule(_restart_calls, only=(0, signal.SIGCHLD))}
        if self._is_in_namespaces:
            return rules
        for name in ("tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "sched_setaffinity", "prlimit64"):
            rules[name] = Rule(self._change, unless=(0, 0))
        for name, kind, index in (("shmctl", "shm", 1), ("semctl", "sem", 2), ("msgctl", "msg", 1)):
            rules[name] = Rule(partial(_remove_shared, _shared_now(kind)), only=(index, _REMOVE))
        return {**rules, "setpriority": Rule(self._renice), "pidfd_send_signal": Rule(self._signal_by_descriptor)}

    def _kill(self, call: Call) -> int | None:
        target, number = call.integer(0), call.integer(1)
        if number == 0:  # asks whether it is there, as a script does that waits for it to end
            if target in self._ended:
                raise OSError(errno.ESRCH, "")
            return None
        if target > 0:
            return self._unless_outside(target)
        reached = _in_group(-target or os.getpgid(call.pid)) if target != -1 else family.everyone()
        own = list(filter(family.is_own, reached))
        if own == reached:
            return None
        for pid in own:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.Signals(number))
        return self._hold(target)

    def _change(self, call: Call) -> int | None:
        return self._unless_outside(call.integer(0))

    def _renice(self, call: Call) -> int | None:
        return self._unless_outside(call.integer(1) or call.pid) if call.integer(0) == _ONE_PROCESS else 0

    def _signal_by_descriptor(self, call: Call) -> int | None:
        with open(f"/proc/{call.pid}/fdinfo/{call.integer(0)}") as file:
            target = file.read().partition("\nPid:")[2].split()
        return self._unless_outside(int(target[0])) if target else 0

    def _unless_outside(self, pid: int) -> int | None:
        if family.is_own(pid):
            return None
        if self._is_in_namespaces:
            with open("/proc/loadavg") as file:  # it ends with the last number that was given to a process here
                is_outside = pid == 1 or pid > int(file.read().split()[-1])
        else:
            is_outside = os.path.exists(f"/proc/{pid}")
        return self._hold(pid) if is_outside else None

    def _hold(self, pid: int) -> int:
        self._ended.add(pid)
        self._journal.note("signal", str(pid))
        return 0


def _restart_calls(call: Call) -> None:
    """A signal can interrupt a call that waits for the warden, and no program expects that of `mkdir` or `stat`.

    A loader handles the signal that a child has ended, so that handler is made one after which calls start again.
    """
    if action := call.arguments[1]:
        with suppress(OSError, struct.error):
            (flags,) = _FLAGS.unpack(call.read(action + _FLAGS_AT, _FLAGS.size))
            call.write(action + _FLAGS_AT, _FLAGS.pack(flags | _RESTART))


def _in_group(group: int) -> list[int]:
    found = []
    for pid in family.everyone():
        with suppress(ProcessLookupError):
            found += [pid] * (os.getpgid(pid) == group)
    return found


def _shared_now(kind: str) -> set[int]:
    """System V's shared memory, semaphores or queues, which scripts clear with ipcrm."""
    with suppress(FileNotFoundError), open(f"/proc/sysvipc/{kind}") as file:
        return {int(line.split()[1]) for line in file.readlines()[1:]}
    return set()


def _remove_shared(others: set[int], call: Call) -> int | None:
    return 0 if call.integer(0) in others else None
