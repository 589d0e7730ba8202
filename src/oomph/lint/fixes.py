"""Applies repairs to a file, or shows them as a patch."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from oomph.lint import Found
from oomph.lint.source import Edit, Source, UnreadableError
from oomph.masks import secret_lines
from oomph.model.patches import hunks, lines_of, unified

_CONTEXT = 3


def repaired(path: str, repairs: Iterable[Found]) -> tuple[bytes, bytes, list[Found]]:
    """The bytes before and after, and the repairs that were made: of two that overlap, only the first."""
    source = Source(path)
    edits: list[Edit] = []
    made = []
    for found in repairs:
        if found.checksum != source.checksum:
            raise UnreadableError(path, "it changed while it was being checked")
        if not any(new.start < old.end and old.start < new.end for new in found.edits for old in edits):
            edits += found.edits
            made.append(found)
    after = source.edited(edits)
    if len(Source(path, after).skipped_cells) > len(source.skipped_cells):
        raise UnreadableError(path, "the repair would not parse")
    return source.data, after, made


def replace(path: str, before: bytes, data: bytes) -> None:
    """All at once or not at all. A symbolic link stays one, and its target changes."""
    target = os.path.realpath(path)
    status = os.stat(target)
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise PermissionError(0, "it is read-only")
    if status.st_nlink > 1:
        raise PermissionError(0, "it has other hard links, which would keep the old text")
    handle, draft = tempfile.mkstemp(dir=os.path.dirname(target), prefix=".oomph-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        _give_attributes(draft, target, status)
        if Path(target).read_bytes() != before:
            raise OSError(0, "it changed while it was being checked")
        os.replace(draft, target)
    except BaseException:
        os.unlink(draft)
        raise


def _give_attributes(draft: str, target: str, status: os.stat_result) -> None:
    made = os.stat(draft)
    if (made.st_uid, made.st_gid) != (status.st_uid, status.st_gid):
        try:
            os.chown(draft, status.st_uid, status.st_gid)
        except OSError:
            raise PermissionError(0, "its owner or group could not be kept") from None
    shutil.copystat(target, draft)  # with extended attributes, which hold access lists
    os.utime(draft)


def patch(path: str, before: bytes, after: bytes) -> bytes:
    """For `git apply` or `patch -p1`, in the file's own bytes. Neither follows a link, so the target is named."""
    name = os.fsencode(Path(os.path.relpath(os.path.realpath(path))).as_posix())
    old, new = _lines(before), _lines(after)
    return unified(name.decode("latin-1"), old, new, secret_lines(old), _CONTEXT).encode("latin-1")


def changes_a_secret_line(before: bytes, after: bytes) -> bool:
    """Whether a patch between these would have to quote a secret."""
    old, new = _lines(before), _lines(after)
    secret = {old[index] for index in secret_lines(old)}
    return bool(secret) and any(line[1:] in secret for line in hunks(old, new, (), 0) if line.startswith("-"))


def lacks_context(before: bytes, patch: bytes) -> bool:
    """Whether a hunk ends with a change, as one does just above a secret. Git takes that for the end of the file."""
    return bool(re.search(rb"(?m)^[-+](?!\+\+ ).*\n(?:@@ |--- |\Z)", patch) and secret_lines(_lines(before)))


def _lines(data: bytes) -> list[str]:
    """Latin-1 gives every byte back as it was."""
    return lines_of(data.decode("latin-1"))
