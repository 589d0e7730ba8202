"""What is kept of a file once it has been read: small, and equal for files that are alike."""

import math
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

MOST_LABELS = 256
MOST_ROWS_LISTED = 1000
_MOST_CHANNELS = 16

Trouble = Literal["missing", "broken", "pickled", "too-large", "unsupported"]
Scale = Literal["0 to 1", "0 to 255", "0 to 65,535"]


class Facts(Struct, frozen=True, gc=False):
    trouble: Trouble | None = None
    why: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = ""
    format: str = ""  # Pillow's name for it, or NPY
    mode: str = ""
    scale: Scale | None = None
    constant: str | None = None  # the one value
    non_finite: int = 0
    is_rotated: bool = False
    unread: str = ""  # what was left of it, if anything
    # Only of a stack or an animation, whose shape is that of its first page:
    frames: int = 1
    later_numbers: int = 0
    non_finite_pages: tuple[int, ...] = ()
    # Only of a mask or a target:
    values: tuple[float, ...] = ()  # each one, or past MOST_LABELS the least and the greatest
    is_continuous: bool = False
    colours: int = 0  # how many, if they are not all grey; MOST_LABELS + 1 stands for more
    palette: tuple[tuple[int, ...], ...] = ()  # the colour of each value
    # Only of an array of many examples:
    constant_rows: tuple[int, ...] = ()
    non_finite_rows: tuple[int, ...] = ()
    row_scales: tuple[tuple[Scale, int, int], ...] = ()  # each with how many rows, and the first

    @property
    def _has_channels_first(self) -> bool:
        return self.format == "NPY" and len(self.shape) == 3 and self.shape[0] <= _MOST_CHANNELS < self.shape[2]

    @property
    def size(self) -> tuple[int, int] | None:
        """Width and height."""
        if self.trouble or len(self.shape) not in (2, 3):
            return None
        height, width = self.shape[1:] if self._has_channels_first else self.shape[:2]
        return width, height

    @property
    def numbers(self) -> int:
        return math.prod(self.shape) + self.later_numbers

    @property
    def channels(self) -> int:
        return 1 if len(self.shape) != 3 else self.shape[0 if self._has_channels_first else 2]


def scale_of(low: float, high: float) -> Scale | None:
    """None between the usual scales, where a dark or standardised image could belong to either."""
    reach = max(abs(low), abs(high))
    if low >= high:
        return None
    return "0 to 1" if reach <= 1.001 else "0 to 255" if 50 <= reach <= 256 else "0 to 65,535" if reach > 1e4 else None


class Tally:
    """Of numbers that arrive in pieces."""

    def __init__(self, keeps_values: bool) -> None:
        self.low, self.high, self.non_finite = math.inf, -math.inf, 0
        self._values: set[float] | None = set() if keeps_values else None
        self._keeps_values = keeps_values

    def add(self, piece: NDArray[Any]) -> None:
        if piece.dtype.kind == "c":
            piece = np.abs(piece)
        if piece.dtype.kind == "f" and not (finite := np.isfinite(piece)).all():
            self.non_finite += piece.size - int(finite.sum())
            piece = piece[finite]
        if piece.size:
            self.low, self.high = min(self.low, float(piece.min())), max(self.high, float(piece.max()))
        if self._values is not None:
            self._values.update(map(float, np.unique(piece)[: MOST_LABELS + 1]))
            self._values = self._values if len(self._values) <= MOST_LABELS else None

    def facts(self) -> dict[str, Any]:
        values = (self.low, self.high) if self._values is None else tuple(sorted(self._values))
        return {
            "scale": scale_of(self.low, self.high),
            "constant": f"{self.low:g}" if self.low == self.high and not self.non_finite else None,
            "non_finite": self.non_finite,
            "values": values if self._keeps_values else (),
            "is_continuous": self._keeps_values and self._values is None,
        }
