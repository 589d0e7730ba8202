"""overlayfs does not rename a real folder, nor a file from one of its mounts to another, so those are copied."""

import errno
import os
import shutil
from typing import Any

from .patching import Builtin, Function

_rename = os.rename


def attach() -> None:
    for name in ("rename", "replace"):
        setattr(os, name, Builtin("os", getattr(os, name), _rename_or_copy))


def _rename_or_copy(original: Function, src: Any, dst: Any, **folders: Any) -> None:
    try:
        original(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders:
            raise
        source, target = os.fsdecode(src), os.fsdecode(dst)
        draft = f"{target.rstrip(os.sep)}.{os.getpid()}.part"
        is_folder = os.path.isdir(source) and not os.path.islink(source)
        if is_folder:
            shutil.copytree(source, draft, symlinks=True)
        else:
            shutil.copy2(source, draft, follow_symlinks=False)
        remove: Function = shutil.rmtree if is_folder else os.unlink
        try:
            _rename(draft, target)
        except OSError:
            remove(draft)
            raise
        remove(source)
