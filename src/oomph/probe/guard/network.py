"""Python's side of the network: the names that it looks up, and its connections where the kernel holds nothing."""

import errno
import functools
import os
from typing import Any

from .journal import Journal
from .patching import Function, around

_REFUSED = "oomph's write guard keeps a dry run off the network; --allow-network lets it on"


def follow_look_ups(journal: Journal, is_allowed: bool, socket: Any) -> None:
    """The kernel sees only addresses, and people know their servers by name."""

    def look_up(original: Function, host: Any, *args: Any, **kwargs: Any) -> Any:
        name = os.fsdecode(host or "")
        if not _is_here(socket, name) and not _is_address(name):
            journal.note("looked up" if is_allowed else "network", name)
            if not is_allowed:
                raise socket.gaierror(socket.EAI_FAIL, _REFUSED)
        return original(host, *args, **kwargs)

    for function in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        around(socket, function, look_up)


def refuse_connections(scratch: str, journal: Journal, socket: Any) -> None:
    """Except between the job's own processes. A tracker may well be on localhost."""
    ports = os.path.join(scratch, "ports")
    os.makedirs(ports, exist_ok=True)
    internet = (socket.AF_INET, socket.AF_INET6)

    def listen(original: Function, sock: Any, *args: Any) -> None:
        original(sock, *args)
        if sock.family in internet:
            open(os.path.join(ports, str(sock.getsockname()[1])), "w").close()

    def reach(index: int, original: Function, sock: Any, *args: Any) -> Any:
        address = args[index] if sock.family in internet and -len(args) <= index < len(args) else None
        if not address:
            return original(sock, *args)
        if _is_here(socket, os.fsdecode(address[0])) and os.path.exists(os.path.join(ports, str(address[1]))):
            return original(sock, *args)
        journal.note("network", f"{address[0]}:{address[1]}")
        if original.__name__ == "connect_ex":
            return errno.ENETUNREACH
        raise OSError(errno.ENETUNREACH, _REFUSED)

    around(socket, "socket.listen", listen)
    for method, index in (("connect", 0), ("connect_ex", 0), ("sendto", -1), ("sendmsg", 3)):
        around(socket, f"socket.{method}", functools.partial(reach, index))


def _is_here(socket: Any, name: str) -> bool:
    is_loopback = name == "::1" or (name.startswith("127.") and _is_address(name))
    is_own_name = name.split(".")[0] == socket.gethostname().split(".")[0]
    return is_loopback or is_own_name or name in ("", "localhost", "0.0.0.0", "::")


def _is_address(name: str) -> bool:
    return ":" in name or name.replace(".", "").isdigit()
