"""The two ways in which Linux holds a job."""

import os
import signal
import socket
import threading
from collections.abc import Mapping
from queue import SimpleQueue
from typing import NoReturn

from oomph.warden import family, kernel, mounts, namespaces, seccomp
from oomph.warden.copies import Copies
from oomph.warden.keeper import first_of
from oomph.warden.network import ACCOUNT_SOCKETS, Network, unix_sockets
from oomph.warden.orders import Journal, Orders, Outcome, Unavailable
from oomph.warden.programs import Programs
from oomph.warden.seccomp import Listener, Rule
from oomph.warden.signals import Signals

_LONGEST_MESSAGE = 4096
# Without namespaces, these would reach files and processes by ways that the rules do not hear of.
_ABSENT = ("io_uring_setup", "openat2", "fchmodat2", "ptrace", "process_vm_writev", "mq_open", "mq_unlink")


def keep_in_namespaces(orders: Orders, command: list[str]) -> Outcome:
    """The namespaces hold the job by themselves. The filter, where there is one, says what they held back."""
    try:
        sockets = {os.path.realpath(path) for _, path in unix_sockets() if path.startswith("/")}
        namespaces.enter(orders.allow_network)
    except OSError as error:
        raise Unavailable(f"namespaces are not allowed ({error.strerror})") from None
    if first := os.fork():  # when this one ends, the kernel ends every process inside
        os.waitpid(first, 0)
        os._exit(0)
    kernel.die_with_parent()
    journal = Journal(orders.scratch)
    written = [os.path.expanduser("~"), os.path.dirname(orders.scratch), *orders.allow_write]
    try:
        mounts.Root(orders.scratch).enter(written, [*ACCOUNT_SOCKETS, *(sockets if orders.allow_network else ())])
    except OSError as error:
        raise Unavailable(f"mounts are not allowed ({error.strerror})") from None
    rules = {
        **Network(journal, orders.allow_network, sockets).rules(),
        **Signals(journal, is_in_namespaces=True).rules(),
        **Programs(orders, journal).rules(),
        **Copies(orders, journal).rules(),
    }
    try:
        job = _Job(command, rules, absent=())
    except Unavailable as reason:
        journal.note("unheard", str(reason))
        job = _Job(command, {}, absent=())
    journal.note("boundary", "namespaces")
    return job.keep(journal)


def keep_behind_filter(orders: Orders, command: list[str]) -> Outcome:
    from oomph.warden.files import Files

    kernel.adopt_orphans()
    os.environ["OOMPH_KEEPER"] = str(os.getpid())
    journal = Journal(orders.scratch)
    programs = Programs(orders, journal)
    rules = {
        **Network(journal, orders.allow_network, set()).rules(),
        **Signals(journal, is_in_namespaces=False).rules(),
        **Files(orders, journal).rules(programs.start),
    }
    try:
        job = _Job(command, rules, _ABSENT)
        journal.note("boundary", "filter")
        return job.keep(journal)
    finally:
        family.end_all()


class _Job:
    def __init__(self, command: list[str], rules: Mapping[str, Rule], absent: tuple[str, ...]) -> None:
        """The command does not begin before `keep`."""
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._pid = os.fork()
        if not self._pid:
            self._channel.close()
            _become(command, rules, absent, theirs)
        theirs.close()
        refusal, descriptors, _, _ = socket.recv_fds(self._channel, _LONGEST_MESSAGE, 1)
        self._listener = Listener(descriptors[0], rules) if descriptors else None
        if rules and not (self._listener and _can_be_read(self._pid)):
            os.kill(self._pid, signal.SIGKILL)
            raise Unavailable(refusal.decode().strip() or "a process may not read its children's memory")

    def keep(self, journal: Journal) -> Outcome:
        self._channel.send(b"go")
        return first_of(lambda: self._wait(journal), *([self._listener.serve] if self._listener else []))

    def _wait(self, journal: Journal) -> Outcome:
        if failure := self._channel.recv(_LONGEST_MESSAGE):
            return Outcome(start_error=int(failure))
        while True:
            pid, status = os.wait()  # orphans too
            if pid == self._pid:
                if not status:
                    family.wait_while_busy()
                    for name in filter(None, map(family.name_of, family.members())):
                        journal.note("idle", name)
                return Outcome(os.waitstatus_to_exitcode(status))


def _can_be_read(pid: int) -> bool:
    try:
        os.close(os.open(f"/proc/{pid}/mem", os.O_RDWR))
    except OSError:
        return False
    return True


def _become(command: list[str], rules: Mapping[str, Rule], absent: tuple[str, ...], channel: socket.socket) -> NoReturn:
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        kernel.give_up_privileges()
        kernel.die_with_parent()
        # The filter would hold up the very call that hands over its listener, so a thread from before it does that.
        message: SimpleQueue[tuple[bytes, list[int]]] = SimpleQueue()

        def hand_over() -> None:
            text, descriptors = message.get()
            socket.send_fds(channel, [text], descriptors)

        threading.Thread(target=hand_over).start()
        try:
            message.put((b" ", [seccomp.install(rules, absent)] if rules else []))
        except Unavailable as reason:
            message.put((str(reason).encode(), []))
        if channel.recv(_LONGEST_MESSAGE):
            os.execvp(command[0], command)
    except OSError as error:
        channel.send(b"%d" % (error.errno or 0))
    finally:
        os._exit(1)
