"""A seccomp filter that holds up chosen system calls of the job until the warden has answered them.

It needs no privilege, and Linux 5.9. A job could alter a call's memory after it has been read, so this guards
against accidents and not against an attacker. See seccomp_unotify(2).
"""

import ctypes
import errno
import fcntl
import os
import select
import struct
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from oomph.warden import kernel
from oomph.warden.numbers import ARCHITECTURE, LAST_KNOWN, NUMBER
from oomph.warden.orders import Unavailable

_LOAD, _IS_EQUAL, _IS_ABOVE, _HAS_BITS, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER_AT, _ARCHITECTURE_AT, _ARGUMENTS_AT = 0, 4, 16
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NEW_LISTENER, _NO_SIGNALS_ONCE_HEARD = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_CONTINUE = _WAKE_ON_THE_SAME_CORE = 1
_QUESTION = struct.Struct("QIIiIQ6Q")
_USUAL_TEXT, _LONGEST_PATH = 256, 4096


class Call:
    """One system call, whose thread is waiting."""

    def __init__(self, listener: int, ticket: int, pid: int, name: str, arguments: list[int]) -> None:
        self._listener, self._ticket = listener, ticket
        self.pid, self.name, self.arguments = pid, name, arguments

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def read(self, address: int, size: int) -> bytes:
        """Shorter where the memory ends."""
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)  # a file object would double the cost of a call
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        with open(f"/proc/{self.pid}/mem", "r+b", buffering=0) as memory:
            os.pwrite(memory.fileno(), data, address)

    def text(self, address: int) -> str:
        text, end, _ = self.read(address, _USUAL_TEXT).partition(b"\0")
        return os.fsdecode(text if end else self.read(address, _LONGEST_PATH).partition(b"\0")[0])

    def give(self, descriptor: int, closes_on_exec: bool) -> int:
        """Returns its number in the calling process."""
        request = struct.pack("QIIII", self._ticket, 0, descriptor, 0, os.O_CLOEXEC * closes_on_exec)
        return int(fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(request)))


# Returns the call's result, or None to let the kernel carry it out. An OSError becomes the call's error.
Handler = Callable[[Call], int | None]


class Rule(NamedTuple):
    handler: Handler
    # Each is an argument's index and a value. The filter tests these itself, which spares most calls the wait.
    unless: tuple[int, int] | None = None
    only: tuple[int, int] | None = None
    any_of: tuple[int, int] | None = None  # these bits


def install(rules: Mapping[str, Rule], absent: Iterable[str]) -> int:
    """Filters the calling thread and all that it starts, and returns the descriptor for a `Listener`.

    The `absent` calls fail as on an older kernel, so that programs use the ones that the rules cover.
    """
    if ARCHITECTURE is None:
        raise Unavailable(f"oomph has no filter for {os.uname().machine} processors")
    try:
        descriptor = _install(_program({NUMBER[name]: rule for name, rule in rules.items() if name in NUMBER}, absent))
    except OSError as error:
        raise Unavailable(f"seccomp gives no listener ({error.strerror})") from None
    try:
        Call(descriptor, 0, 0, "", []).give(descriptor, False)
    except OSError as error:
        if error.errno != errno.ENOENT:  # which says that the request was understood, and that no call waits
            raise Unavailable("seccomp is from before Linux 5.9") from None
    return descriptor


class Listener:
    def __init__(self, descriptor: int, rules: Mapping[str, Rule]) -> None:
        self._descriptor = descriptor
        self._rules = {NUMBER[name]: (name, rule) for name, rule in rules.items() if name in NUMBER}
        with suppress(OSError):  # from Linux 6.6
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THE_SAME_CORE)

    def serve(self) -> None:
        """Until no filtered process is left."""
        waiting = select.poll()
        waiting.register(self._descriptor, select.POLLIN)
        while not waiting.poll()[0][1] & select.POLLHUP:
            with suppress(FileNotFoundError, InterruptedError):  # the caller was killed or interrupted meanwhile
                self._answer()

    def _answer(self) -> None:
        question = bytearray(_QUESTION.size)
        fcntl.ioctl(self._descriptor, _RECEIVE, question)
        ticket, pid, _, number, _, _, *arguments = _QUESTION.unpack(question)
        name, rule = self._rules[number]
        result: int | None = 0
        failure = 0
        try:
            result = rule.handler(Call(self._descriptor, ticket, pid, name, arguments))
        except OSError as error:
            failure = error.errno or errno.EPERM
        except (OverflowError, ValueError, struct.error):
            failure = errno.EFAULT
        answer = struct.pack("QqiI", ticket, result or 0, -failure, _CONTINUE * (result is None))
        fcntl.ioctl(self._descriptor, _SEND, bytearray(answer))


def _program(rules: Mapping[int, Rule], absent: Iterable[str]) -> bytes:
    unknown = (_RETURN, 0, 0, _FAIL | errno.ENOSYS)
    ask, allow = (_RETURN, 0, 0, _ASK), (_RETURN, 0, 0, _ALLOW)
    lines = [(_LOAD, 0, 0, _ARCHITECTURE_AT), (_IS_EQUAL, 1, 0, ARCHITECTURE), unknown]
    lines += [(_LOAD, 0, 0, _NUMBER_AT), (_IS_ABOVE, 0, 1, LAST_KNOWN), unknown]
    for name in absent:
        lines += [(_IS_EQUAL, 0, 1, NUMBER[name]), unknown]
    for number, rule in rules.items():
        body = [ask]
        if test := rule.unless or rule.only or rule.any_of:
            index, value = test
            body = [(_LOAD, 0, 0, _ARGUMENTS_AT + 8 * index), (_HAS_BITS if rule.any_of else _IS_EQUAL, 0, 1, value)]
            body += [allow, ask] if rule.unless else [ask, allow]
        lines += [(_IS_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("HBBI", *line) for line in [*lines, allow])


def _install(program: bytes) -> int:
    code = ctypes.create_string_buffer(program)
    described = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    with suppress(OSError):  # from Linux 5.19
        return kernel.call("syscall", NUMBER["seccomp"], _SET_FILTER, _NEW_LISTENER | _NO_SIGNALS_ONCE_HEARD, described)
    return kernel.call("syscall", NUMBER["seccomp"], _SET_FILTER, _NEW_LISTENER, described)
