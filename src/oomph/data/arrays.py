"""Reads a NumPy file in pieces, from its header and raw bytes, so that nothing is ever unpickled."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from oomph.data.facts import MOST_ROWS_LISTED, Facts, Scale, Tally, scale_of

_PIECE_BYTES = 8 << 20
_SMALLEST_IMAGE = 64


def members(path: str) -> list[str]:
    """Empty if the archive is damaged, which reading it then reports. As in NumPy, an array's name has no suffix."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist() if not name.endswith("/")]
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return []


@contextmanager
def _opened(path: str, member: str) -> Iterator[IO[bytes]]:
    if path.lower().endswith(".npz"):
        member = member or next(iter(members(path)), "")
        with zipfile.ZipFile(path) as archive:
            name = member if member in archive.namelist() else f"{member}.npy"
            with archive.open(name) as file:
                yield file
    else:
        with open(path, "rb") as plain:
            yield plain


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)


def shape_of(path: str, member: str) -> tuple[int, ...]:
    """Empty if it is damaged, which reading it then reports."""
    with suppress(Exception), _opened(path, member) as file:
        return _header(file)[0]
    return ()


def read_array(path: str, member: str, is_target: bool, is_stack: bool) -> Facts:
    with _opened(path, member) as file:
        start = file.read(len(npy.MAGIC_PREFIX))
        if start.startswith(b"\x80"):
            return Facts("pickled", "a pickle, whatever its name says")
        if start != npy.MAGIC_PREFIX and "." in member:
            return Facts("unsupported", "it is no array")
        file.seek(0)
        shape, is_fortran, dtype = _header(file)
        if dtype.hasobject:
            return Facts("pickled", "it holds Python objects")
        if dtype.kind not in "biufc":
            return Facts("unsupported", f"it holds {'text' if dtype.kind in 'SU' else 'records or dates'}, not numbers")
        tally, left = Tally(is_target), prod(shape)
        row = prod(shape[1:]) if is_stack and shape and not is_fortran and dtype.kind != "c" else 0
        rows = _Rows(shape) if 0 < row * dtype.itemsize <= 32 * _PIECE_BYTES else None
        step = _PIECE_BYTES // dtype.itemsize
        step = max(step // row, 1) * row if rows else step
        while left > 0:
            data = file.read(min(step, left) * dtype.itemsize)
            if len(data) < min(step, left) * dtype.itemsize:
                return Facts("broken", "the file ends before its array does")
            piece = np.frombuffer(data, dtype)
            tally.add(piece)
            if rows:
                rows.add(piece.reshape(-1, row))
            left -= piece.size
        # Saving twice to one open file stores two arrays, and np.load gives only the first.
        unread = "more follows its first array" if file.read(1) else ""
    return Facts(
        shape=shape, dtype=dtype.name, format="NPY", unread=unread, **tally.facts(), **(rows.facts() if rows else {})
    )


class _Rows:
    """Of an array whose first axis counts examples."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        is_one_colour_image = len(shape) == 3 and min(shape[0], shape[2]) <= 4
        side = round(shape[1] ** 0.5) if len(shape) == 2 else 0
        is_flattened = side >= 16 and side * side == shape[1]
        self._are_images = (
            (len(shape) > 2 or is_flattened) and prod(shape[1:]) >= _SMALLEST_IMAGE and not is_one_colour_image
        )
        self._seen = 0
        self._constant: list[int] = []
        self._non_finite: list[int] = []
        self._scales: dict[Scale, tuple[int, int]] = {}

    def add(self, rows: NDArray[Any]) -> None:
        lows, highs = rows.min(axis=1).astype(float), rows.max(axis=1).astype(float)
        finite = np.isfinite(lows) & np.isfinite(highs)
        for found, chosen in (
            (self._non_finite, ~finite),
            (self._constant, finite & (lows == highs) & self._are_images),
        ):
            found += (np.flatnonzero(chosen)[: MOST_ROWS_LISTED - len(found)] + self._seen).tolist()
        for index in np.flatnonzero(finite).tolist() if self._are_images else ():
            if scale := scale_of(lows[index], highs[index]):
                count, first = self._scales.get(scale, (0, self._seen + index))
                self._scales[scale] = count + 1, first
        self._seen += len(rows)

    def facts(self) -> dict[str, Any]:
        return {
            "constant_rows": tuple(self._constant),
            "non_finite_rows": tuple(self._non_finite),
            "row_scales": tuple((scale, *found) for scale, found in self._scales.items()),
        }
