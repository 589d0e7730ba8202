"""Lets the job's processes reach each other and nobody else, and keeps a list of who else they tried."""

import errno
import ipaddress
import os
import socket
import struct
from contextlib import suppress
from glob import glob

from oomph.warden import family
from oomph.warden.orders import Journal
from oomph.warden.seccomp import Call, Rule

# On a cluster, the C library asks these for the user's own name and home. They change nothing.
ACCOUNT_SOCKETS = ("/var/lib/sss/pipes/nss", "/run/nslcd/socket")
# It also tries these of its own accord, and does without.
_OPTIONAL_SOCKETS = ("/run/nscd/", "/run/systemd/", "/dev/log")
_MESSAGE_BYTES = 64  # struct mmsghdr
_LONGEST_ADDRESS = 128
_LISTENING = "0A"  # the state of a TCP socket
_DATAGRAM, _UNCONNECTED = "0002", "01"  # the type and the state of a Unix socket
_NAME_SERVER = 53

Address = ipaddress.IPv4Address | ipaddress.IPv6Address


class Network:
    def __init__(self, journal: Journal, is_allowed: bool, outside_sockets: set[str]) -> None:
        """`outside_sockets` are those that namespaces hide, so that it is not known otherwise that they exist."""
        self._journal, self._is_allowed, self._outside_sockets = journal, is_allowed, outside_sockets
        self._accounts = {os.path.realpath(path) for path in ACCOUNT_SOCKETS}

    def rules(self) -> dict[str, Rule]:
        return {
            "connect": Rule(lambda call: self._reach(call, call.arguments[1], call.integer(2))),
            "sendto": Rule(lambda call: self._reach(call, call.arguments[4], call.integer(5)), unless=(5, 0)),
            "sendmsg": Rule(lambda call: self._send(call, 1)),
            "sendmmsg": Rule(lambda call: self._send(call, call.integer(2))),
        }

    def _send(self, call: Call, count: int) -> None:
        for index in range(count):
            self._reach(call, *struct.unpack("QI", call.read(call.arguments[1] + index * _MESSAGE_BYTES, 12)))

    def _reach(self, call: Call, pointer: int, size: int) -> None:
        if not pointer or not size:
            return
        given = call.read(pointer, min(size, _LONGEST_ADDRESS))
        kind, port = struct.unpack_from("H", given)[0], int.from_bytes(given[2:4], "big")
        if kind == socket.AF_UNIX:
            self._reach_socket(call, given[2:])
        elif kind == socket.AF_INET:
            self._reach_port(call, ipaddress.IPv4Address(given[4:8]), port)
        elif kind == socket.AF_INET6:
            address = ipaddress.IPv6Address(given[8:24])
            self._reach_port(call, address.ipv4_mapped or address, port)
        elif kind not in (socket.AF_UNSPEC, socket.AF_NETLINK):
            self._reach_outside(f"a socket of family {kind}", errno.ENETUNREACH)

    def _reach_port(self, call: Call, address: Address, port: int) -> None:
        if not port:  # nothing can be sent there: the C library is asking for a route
            return
        subject = f"[{address}]:{port}" if address.version == 6 else f"{address}:{port}"
        is_here = _is_this_machine(address)
        if is_here and _are_own(_listeners(_protocol_of(call), port)):
            self._journal.note("own port", str(port))  # so that tries from before it listened are forgotten
        else:
            refusal = errno.ECONNREFUSED if is_here else errno.ENETUNREACH
            self._reach_outside("a name server" if port == _NAME_SERVER else subject, refusal)

    def _reach_socket(self, call: Call, given: bytes) -> None:
        if given.startswith(b"\0"):
            name = "@" + os.fsdecode(given[1:]).replace("\0", "@")
            bound = {inode for inode, path in unix_sockets() if path == name}
        else:
            name = os.path.realpath(os.path.join(f"/proc/{call.pid}/cwd", os.fsdecode(given.partition(b"\0")[0])))
            if name in self._accounts:
                return
            if not os.path.exists(name) and name not in self._outside_sockets:
                raise OSError(errno.ENOENT, "")
            bound = {inode for inode, path in unix_sockets() if _is_same_socket(call, path, name)}
        if _are_own(bound):
            return
        if name.startswith(_OPTIONAL_SOCKETS) and not self._is_allowed:
            raise OSError(errno.ECONNREFUSED, "")
        self._reach_outside(name, errno.ECONNREFUSED)

    def _reach_outside(self, subject: str, refusal: int) -> None:
        self._journal.note("connected" if self._is_allowed else "network", subject)
        if not self._is_allowed:
            raise OSError(refusal, "")


def unix_sockets() -> list[tuple[str, str]]:
    """The inode and the name of each that can be reached. A server's connections bear its name too, but come and go."""
    with open("/proc/net/unix", errors="surrogateescape") as file:
        rows = [line.rstrip("\n").split(None, 7) for line in file.readlines()[1:]]
    return [(row[6], row[7]) for row in rows if len(row) == 8 and (row[4] == _DATAGRAM or row[5] == _UNCONNECTED)]


def _is_same_socket(call: Call, bound_as: str, name: str) -> bool:
    return not bound_as.startswith("@") and os.path.realpath(os.path.join(f"/proc/{call.pid}/cwd", bound_as)) == name


def _is_this_machine(address: Address) -> bool:
    """Only its own addresses can be bound."""
    try:
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET, socket.SOCK_DGRAM) as trial:
            trial.bind((str(address), 0))
    except OSError:
        return address.is_loopback
    return not address.is_multicast


def _protocol_of(call: Call) -> str:
    """A file that names a socket carries its protocol, as in TCP or UDPv6."""
    with suppress(OSError):
        return os.getxattr(f"/proc/{call.pid}/fd/{call.integer(0)}", "system.sockprotoname")[:3].decode().lower()
    return "tcp"


def _listeners(protocol: str, port: int) -> set[str]:
    found = set()
    for table in (protocol, f"{protocol}6"):
        with suppress(FileNotFoundError), open(f"/proc/net/{table}") as file:
            for row in map(str.split, file.readlines()[1:]):
                if row[1].endswith(f":{port:04X}") and (protocol != "tcp" or row[3] == _LISTENING):
                    found.add(row[9])
    return found


def _are_own(inodes: set[str]) -> bool:
    wanted = {f"socket:[{inode}]" for inode in inodes}
    if not wanted:
        return False
    for pid in family.members():
        for link in glob(f"/proc/{pid}/fd/*"):
            with suppress(OSError):
                wanted.discard(os.readlink(link))
        if not wanted:
            return True
    return False
