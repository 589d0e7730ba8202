"""Copies and renames that the kernel would refuse, or would fill the scratch folder's disk with."""

import errno
import os
import shutil
from typing import Any

from .changes import LARGEST_COPY, copy_contents
from .patching import Builtin, Function, around

_rename = os.rename


def attach() -> None:
    around(shutil, "copyfile", _copy_holes)
    for name in ("rename", "replace"):
        setattr(os, name, Builtin("os", getattr(os, name), _rename_or_copy))


def _copy_holes(original: Function, src: Any, dst: Any, **options: Any) -> Any:
    """A checkpoint without data is nearly all holes."""
    if os.path.isfile(src) and not os.path.islink(src) and os.path.realpath(src) != os.path.realpath(dst):
        found = os.stat(src)
        if found.st_blocks * 512 < found.st_size // 2:
            copy_contents(src, dst)
            return dst
    return original(src, dst, **options)


def _size_of(path: str) -> int:
    paths = [os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names]
    return sum(os.lstat(path).st_blocks * 512 for path in [path, *paths])


def _rename_or_copy(original: Function, src: Any, dst: Any, **folders: Any) -> None:
    """overlayfs does not rename a real folder, nor a file from one of its mounts to another."""
    try:
        original(src, dst, **folders)
    except OSError as error:
        if error.errno != errno.EXDEV or folders or _size_of(os.fsdecode(src)) > LARGEST_COPY:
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
