"""Small pictures of a data set's faulty files."""

import io
import os
import warnings
from base64 import b64encode
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from oomph.model.data import DataFinding, FaultyFile
from oomph.report.html.figure import Figure

_SIDE, _MOST_EACH, _MOST_FAULTS = 128, 6, 10
_MOST_PIXELS = 50_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP")  # Pillow would hand some others to an outside program
_MOST_LABEL = 63


class _Tile(NamedTuple):
    file: FaultyFile
    name: str
    pictures: dict[str, str]  # by path


def thumbnails(findings: Sequence[DataFinding]) -> Figure | None:
    shown = [finding for finding in findings if finding.files][:_MOST_FAULTS]
    groups = [(finding, list(map(_tile, finding.files[:_MOST_EACH]))) for finding in shown]
    remark = "Masks and images of more than 8 bits are stretched to show what they hold."
    return Figure("thumbnails.html", "The faulty files", "measured", groups, remark) if groups else None


def _tile(file: FaultyFile) -> _Tile:
    pictures = {path: picture for path in (file.partner, file.path) if path and (picture := _picture(path))}
    name = os.path.join(*os.path.normpath(file.path).split(os.sep)[-2:])
    return _Tile(file, f"{name}[{file.member}]" if file.member else name, pictures)


def _picture(path: str) -> str | None:
    try:
        if not os.path.isfile(path):
            return None
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as image:
            image.draft(None, (_SIDE, _SIDE))
            if image.width * image.height > _MOST_PIXELS:
                return None
            shrink = min(_SIDE / max(image.size), 1)
            size = (max(round(image.width * shrink), 1), max(round(image.height * shrink), 1))
            is_colour = image.mode in ("RGB", "RGBA", "CMYK")
            small = _visible(image.resize(size, Image.Resampling.BOX if is_colour else Image.Resampling.NEAREST))
        saved = io.BytesIO()
        small.save(saved, "JPEG", quality=80)
    except Exception:  # these files are faulty, and each decoder fails in its own way
        return None
    return f"data:image/jpeg;base64,{b64encode(saved.getvalue()).decode()}"


def _visible(image: Image.Image) -> Image.Image:
    """A new image, with none of the file's metadata."""
    if len(image.getbands()) == 1 and image.mode not in ("1", "P"):
        values = np.nan_to_num(np.asarray(image, dtype=np.float64), posinf=0, neginf=0)
        if image.mode != "L" or np.all((values <= _MOST_LABEL) | (values == 255)):
            levels, ranks = np.unique(values, return_inverse=True)
            values = ranks.reshape(values.shape) * 255 / max(len(levels) - 1, 1)
        return Image.fromarray(values.astype(np.uint8))
    return Image.fromarray(np.asarray(image.convert("RGB")))
