"""Reads the source that a recording or a snapshot points to."""

import io
import os
from pathlib import Path

from oomph.files.decoding import decode
from oomph.masks import mask
from oomph.model.units import MIB

_LARGEST_SOURCE = 4 * MIB


def read_lines(path: str, unchanged_since: float | None = None) -> list[str]:
    """With secrets masked. Nothing, unless it is a plain Python file: the path may come from a stranger's report."""
    try:
        if not os.path.realpath(path).endswith(".py") or not os.path.isfile(path):
            return []
        if os.path.getsize(path) > _LARGEST_SOURCE or os.path.getmtime(path) > (unchanged_since or float("inf")):
            return []
        text = io.StringIO(decode(Path(path).read_bytes(), is_python=True), newline=None).read()
        return io.StringIO(mask(text)).readlines()
    except (OSError, ValueError):
        return []
