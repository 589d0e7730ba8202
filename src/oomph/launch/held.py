"""Puts into words what the write guard held back, what a flag let through, and whether the guard stopped the job."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from oomph.model.words import listed
from oomph.warden.orders import LAUNCHERS, LAYER, Orders, read_journal

_SHOWN = 3
_MOST_REAL = 200

_BOUNDARIES = {
    "namespaces": "the job ran in namespaces of its own, apart from your files, servers and processes",
    "filter": "a seccomp filter kept the job from your files, servers and processes",
    "python": "only Python's own writes and connections were held back (--allow-unguarded). Those of a shell script "
    "or a native library were real",
}
_HELD = {
    "file": "Changes that went to a scratch folder, and not to your files",
    "refused": "Files that the write guard could not let the job use",
    "command": "Commands that the write guard skipped",
    "signal": "Processes outside the job that were left alone, by number",
    "idle": "Left idle in the background, and so ended with the job",
    "network": "Connections that were refused (--allow-network permits them)",
    "tracker": "Trackers and hubs that were sent nothing",
    "withheld": "Not kept in spite of --allow-write, since they may hold made-up values, be unfinished, or remove "
    "an only copy",
    "unwritten": "Allowed by --allow-write, but could not be written",
}
_LET_THROUGH = {
    "written": "Really written (--allow-write)",
    "removed": "Really removed (--allow-write)",
    "looked up": "Servers that were looked up (--allow-network)",
    "connected": "Connections that were let through (--allow-network)",
}
_OF_THE_NETWORK = re.compile(r"connect|network|unreachable|resol(?:ve|ution)|socket|https?:|urlopen|download", re.I)
# Where an error passed says nothing of its cause: `build_network` is no connection.
_FRAME = re.compile(r'^ *File ".*", line \d+.*\n(?: {4}.*\n)*', re.M)
_TORCHRUNS_LINK = re.compile(r"To enable traceback see: \S+")
_OF_THE_HUB = re.compile(r"HF_HUB_OFFLINE|offline[ -]?mode|LocalEntryNotFound|couldn't (?:connect to|reach) ", re.I)
_OF_NO_ROUTE = re.compile(r"Connection refused|unreachable|resol(?:ve|ution)|not connect")
_OF_A_REFUSAL = re.compile(r"Permission denied|Errno 13")
# How overlayfs fails an ordinary user on another's file, or on one that lies beside a mount.
_OF_THE_OVERLAY = re.compile(r"too large for defined data type|Read-only file system|cross-device link|resource busy")


class Held:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._found = found = read_journal(orders.scratch)
        own = tuple(f":{port}" for port in found.get("own port", ()))
        for kind in ("network", "connected"):
            found[kind] = [subject for subject in found.get(kind, ()) if not subject.endswith(own)]
        told = {path for kind in ("written", "removed", "withheld") for path in found.get(kind, ())}
        found["file"] = [path for path in _changes(orders.scratch) if path not in told]
        self.boundary = next(iter(found.get("boundary", ())), None)

    def notes(self) -> tuple[str, ...]:
        notes = [f"Write guard: {_BOUNDARIES[self.boundary]}."] if self.boundary else []
        for sentences, most in ((_HELD, _SHOWN), (_LET_THROUGH, _MOST_REAL)):
            notes += [f"{text}: {self._listed(kind, most)}." for kind, text in sentences.items() if self._has(kind)]
        return tuple(notes)

    def cause_of(self, failure: str, is_explained: bool, has_failed: bool, has_trained: bool) -> str | None:
        """What the guard did that stopped the job, and the way on. `failure` is its traceback or last output."""
        if self._has("unseen"):
            return (
                f"did not start {self._listed('unseen')}, which would have trained for real: "
                "leave out Python's -I, -E and -S, and env -i"
            )
        # What srun starts is part of this job. What the others start may be the next one.
        launchers = [name for name in self._found.get("command", ()) if name in LAUNCHERS]
        if "srun" in launchers or (launchers and not has_trained):
            return (
                f"skipped {listed(launchers, _SHOWN)}, which starts work elsewhere: plan the command that it would run"
            )
        if not has_failed:
            return None
        if self._has("large"):
            return (
                f"would not copy {self._listed('large')}, which the job opens for writing: "
                "open it read-only, or name it with --allow-write"
            )
        is_of_the_network = _OF_THE_NETWORK.search(_FRAME.sub("", _TORCHRUNS_LINK.sub("", failure)))
        if self._has("network") and (is_of_the_network or not (is_explained or failure)):
            return (
                f"refused its connection to {self._listed('network')}. --allow-network permits that, but a "
                "database would then get the job's made-up results: switch such logging off instead"
            )
        # With no filter to hear of them, refused connections show only in the error.
        is_unheard = self._has("unheard") and _OF_NO_ROUTE.search(failure)
        if not self._orders.allow_network and (is_unheard or _OF_THE_HUB.search(failure)):
            return "keeps it off the network: --allow-network permits that"
        if self._has("refused") and _OF_A_REFUSAL.search(failure):
            return (
                f"cannot let it use {self._listed('refused')} without namespaces: "
                "plan where those are allowed, or plan the training command by itself"
            )
        return None

    def may_be_the_overlays(self, failure: str) -> bool:
        return self.boundary == "namespaces" and (self._has("large") or bool(_OF_THE_OVERLAY.search(failure)))

    def _has(self, kind: str) -> bool:
        return bool(self._found.get(kind))

    def _listed(self, kind: str, most: int = _SHOWN) -> str:
        """The project's files come first."""
        here = os.path.join(os.getcwd(), "")
        return listed(sorted((subject.removeprefix(here) for subject in self._found[kind]), key=os.path.isabs), most)


def _changes(scratch: str) -> Iterable[str]:
    """Without what the job made for itself among temporary files."""
    temporary = (os.path.join(os.path.dirname(scratch), ""), "/tmp/", "/dev/")
    here = os.path.join(os.getcwd(), "")
    for path in _entries(Path(scratch, LAYER), "/"):
        if os.path.lexists(path) or path.startswith(here) or not path.startswith(temporary):
            yield path


def _entries(ours: Path, folder: str) -> Iterator[str]:
    if not os.access(ours, os.R_OK | os.X_OK):
        return
    for entry in sorted(os.scandir(ours), key=lambda entry: entry.name):
        path = os.path.join(folder, entry.name)
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(Path(entry.path), path)
        elif entry.stat(follow_symlinks=False).st_mtime_ns:
            yield path
