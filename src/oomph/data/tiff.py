"""Reads the TIFFs that Pillow cannot: several float channels, many bands, volumes, and stacks with one header."""

import logging
from collections.abc import Generator, Iterator
from importlib.util import find_spec
from logging.handlers import BufferingHandler
from math import prod
from typing import Any

import numpy as np
import tifffile

from oomph.data.facts import Facts, Tally
from oomph.data.pages import Page, past_the_limit

_BYTES_A_PIXEL = 16  # of float RGBA, the most that Pillow's limit on pixels would let through


def tiff_pages(path: str, is_target: bool, max_pixels: int) -> Generator[Page]:
    # tifffile only logs a broken chain of pages, and gives those before the break.
    errors, logger = BufferingHandler(capacity=1000), logging.getLogger("tifffile")
    errors.setLevel(logging.ERROR)
    logger.addHandler(errors)
    try:
        with tifffile.TiffFile(path) as file:
            for page in file.pages:
                for each in (page, *(page.pages or ())):
                    yield from _planes(each.aspage(), is_target, max_pixels)
            for series in file.series if len(file.pages) == 1 else ():
                yield from _without_headers(file, series, is_target) if series.is_truncated else ()
        if errors.buffer or not len(file.pages):
            yield Page(Facts("broken", "the file is cut short, or its list of pages is damaged"))
    finally:
        logger.removeHandler(errors)


def _planes(page: Any, is_target: bool, max_pixels: int) -> Iterator[Page]:
    shape = (page.imagelength, page.imagewidth, page.samplesperpixel)
    if refusal := past_the_limit(page.imagewidth, page.imagelength, max_pixels):
        yield refusal
    elif page.nbytes > max_pixels * _BYTES_A_PIXEL:
        yield Page(Facts("too-large", f"its bands or slices pass the size of {max_pixels:,} float RGBA pixels"))
    elif not _has_a_decoder(page):
        yield Page(Facts("unsupported", "this kind of TIFF needs a decoder: pip install imagecodecs beside oomph"))
    else:
        for plane in np.moveaxis(page.asarray(squeeze=False, maxworkers=1), 1, 0):
            yield _page(plane, shape, is_target)


def _has_a_decoder(page: Any) -> bool:
    is_packed = page.bitspersample not in (1, 8, 16, 32, 64, 128)
    return bool(
        page.dtype is not None
        and page.compression in tifffile.TIFF.DECOMPRESSORS
        and page.predictor in tifffile.TIFF.UNPREDICTORS
        and (not is_packed or find_spec("imagecodecs"))
    )


def _without_headers(file: Any, series: Any, is_target: bool) -> Iterator[Page]:
    """ImageJ saves a large stack as one page, with the other planes' numbers straight after it."""
    first = series.keyframe
    shape = (first.imagelength, first.imagewidth, first.samplesperpixel)
    for index in range(1, series.size // prod(shape)):
        file.filehandle.seek(series.dataoffset + index * first.nbytes)
        yield _page(file.filehandle.read_array(file.byteorder + first.dtype.char, prod(shape)), shape, is_target)


def _page(numbers: Any, shape: tuple[int, ...], is_target: bool) -> Page:
    tally = Tally(is_target)
    tally.add(numbers)
    return Page(Facts(shape=shape, dtype=numbers.dtype.name, format="TIFF", **tally.facts()), tally.low, tally.high)
