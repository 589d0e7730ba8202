"""The launcher's side of a recording."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from oomph.masks import mask
from oomph.model.errors import OomphError
from oomph.model.events import Event
from oomph.recording import RUN_FILE


@contextmanager
def new_recording(path: str | None) -> Iterator[str]:
    """An empty folder: the one named, which stays, or a temporary one, which does not."""
    if path is None:
        folder, owner = tempfile.mkdtemp(prefix="oomph-"), os.getpid()
        try:
            yield folder
        finally:
            if os.getpid() == owner:
                shutil.rmtree(folder, ignore_errors=True)
        return
    if os.path.lexists(path) and (not os.path.isdir(path) or os.listdir(path)):
        raise OomphError(f"{path} exists already, and oomph never records over anything.", "Give --record a new name.")
    os.makedirs(path, exist_ok=True)
    yield os.path.abspath(path)


def append(folder: str, event: Event) -> None:
    with open(os.path.join(folder, RUN_FILE), "ab") as file:
        file.write(msgspec.json.encode(mask(event)) + b"\n")
