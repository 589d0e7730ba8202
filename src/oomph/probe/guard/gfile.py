"""TensorFlow's own file functions, which are native, done by Python's for local paths."""

import functools
import glob
import os
import shutil
from typing import Any, Dict

from .changes import Changes
from .patching import Function, around
from .savers import is_local


def attach(changes: Changes, file_io: Any) -> None:
    def locally(instead: Function, original: Function, *args: Any, **kwargs: Any) -> Any:
        values = [*args, *kwargs.values()]
        paths = [value for value in values if not isinstance(value, bool)]
        if not all(map(is_local, paths)):
            return original(*args, **kwargs)
        try:
            return instead(*map(_text, args), **{name: _text(value) for name, value in kwargs.items()})
        except FileNotFoundError as error:
            raise file_io.errors.NotFoundError(None, None, str(error)) from None
        except FileExistsError as error:
            raise file_io.errors.AlreadyExistsError(None, None, str(error)) from None

    def opening(is_writing: bool, original: Function, file: Any) -> None:
        name = file._FileIO__name
        if is_local(name) and not (file._writable_file if is_writing else file._read_buf):
            if is_writing and file._write_check_passed:
                flags = os.O_CREAT | (0 if "a" in os.fsdecode(file._FileIO__mode) else os.O_TRUNC)
                file._FileIO__name = changes.writable(name, flags)
            elif os.path.exists(name):
                file._FileIO__name = changes.overlay.readable(name)
        try:
            original(file)
        finally:
            file._FileIO__name = name

    for name, instead in _INSTEAD.items():
        around(file_io, name, functools.partial(locally, instead))
    around(file_io, "FileIO._prewrite_check", functools.partial(opening, True))
    around(file_io, "FileIO._preread_check", functools.partial(opening, False))


def _text(value: Any) -> Any:
    return value if isinstance(value, bool) else os.fsdecode(value)


def _transfer(action: Function, src: str, dst: str, overwrite: bool = False) -> None:
    if os.path.exists(dst) and not overwrite:
        raise FileExistsError(f"{dst} already exists")
    action(src, dst)


# The lambdas keep the names that TensorFlow gives the arguments, and find each function once it is guarded.
_INSTEAD: Dict[str, Function] = {
    "file_exists_v2": lambda path: os.path.exists(path),
    "is_directory_v2": lambda path: os.path.isdir(path),
    "list_directory_v2": lambda path: os.listdir(path),
    "get_matching_files_v2": lambda pattern: glob.glob(pattern),
    "create_dir_v2": lambda path: None if os.path.isdir(path) else os.mkdir(path),
    "recursive_create_dir_v2": lambda path: os.makedirs(path or os.curdir, exist_ok=True),
    "delete_file_v2": lambda path: os.remove(path),
    "delete_recursively_v2": lambda path: shutil.rmtree(path) if os.path.isdir(path) else os.remove(path),
    "copy_v2": lambda *args, **kwargs: _transfer(shutil.copyfile, *args, **kwargs),
    "rename_v2": lambda *args, **kwargs: _transfer(os.replace, *args, **kwargs),
}
