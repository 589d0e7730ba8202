"""Gives the job a machine of its own: its processes, its network and its shared memory."""

import fcntl
import os
import socket
import struct
from contextlib import suppress

from oomph.warden import kernel

_MOUNTS, _HOST_NAME, _SHARED_MEMORY, _USERS, _PROCESSES, _NETWORK = (1 << bit for bit in (17, 26, 27, 28, 29, 30))
_SET_FLAGS, _GET_ADDRESS, _SET_ADDRESS, _SET_MASK = 0x8914, 0x8915, 0x8916, 0x891C
_UP = 1
_ONE_ADDRESS = b"\xff" * 4


def enter(allow_network: bool) -> None:
    """The next child is the first process inside. Root keeps the machine's users, so that it can read their files."""
    user, group, addresses = os.geteuid(), os.getegid(), _addresses()
    kinds = _MOUNTS | _HOST_NAME | _SHARED_MEMORY | _PROCESSES
    kernel.call("unshare", kinds | (_USERS if user else 0) | (0 if allow_network else _NETWORK))
    if user:
        for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)
    if not allow_network:
        _start_loopback(addresses)


def _addresses() -> list[bytes]:
    found = []
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        for _, name in socket.if_nameindex():
            with suppress(OSError):  # it has none
                found.append(fcntl.ioctl(handle, _GET_ADDRESS, struct.pack("40s", name.encode()))[20:24])
    return found


def _start_loopback(addresses: list[bytes]) -> None:
    """It gets the machine's addresses too, since ranks find each other by the machine's name."""
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        for index, address in enumerate(address for address in addresses if address[0] != 127):
            for request, value in ((_SET_ADDRESS, address), (_SET_MASK, _ONE_ADDRESS)):
                fcntl.ioctl(handle, request, struct.pack("16sH2x4s16x", b"lo:%d" % index, socket.AF_INET, value))
