"""Joins the pages of a stack, or the frames of an animation, into the facts of one file."""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from msgspec.structs import replace

from oomph.data.facts import MOST_LABELS, MOST_ROWS_LISTED, Facts, scale_of


class Page(NamedTuple):
    facts: Facts
    low: float = 0
    high: float = 0


def joined(pages: Iterator[Page]) -> Facts:
    """The shape is the first page's. One of another size, such as a preview, is checked only for damage and NaN."""
    whole, low, high = next(pages)
    non_finite_pages = [0] if whole.non_finite else []
    for index, page in enumerate(pages if not whole.trouble else (), 1):
        facts = page.facts
        if facts.trouble:
            return replace(facts, why=f"page {index + 1}: {facts.why}")
        if facts.non_finite and len(non_finite_pages) < MOST_ROWS_LISTED:
            non_finite_pages.append(index)
        whole = replace(
            whole,
            non_finite=whole.non_finite + facts.non_finite,
            non_finite_pages=tuple(non_finite_pages),
            later_numbers=whole.later_numbers + prod(facts.shape),
        )
        if facts.shape[:2] == whole.shape[:2]:
            low, high = min(low, page.low), max(high, page.high)
            whole = _with_page(whole, facts, low, high)
    return whole


def _with_page(whole: Facts, page: Facts, low: float, high: float) -> Facts:
    constant = whole.constant if whole.constant == page.constant else None  # one blank slice is no fault
    values = sorted({*whole.values, *page.values})
    is_continuous = whole.is_continuous or page.is_continuous or len(values) > MOST_LABELS
    palette = {}
    if whole.palette and page.palette:
        palette = dict(zip(page.values + whole.values, page.palette + whole.palette, strict=True))
    return replace(
        whole,
        frames=whole.frames + 1,
        constant=constant,
        scale=None if constant or whole.mode == "P" else scale_of(low, high),
        values=(values[0], values[-1]) if is_continuous else tuple(values),
        is_continuous=is_continuous,
        colours=max(whole.colours, page.colours),
        palette=tuple(palette[value] for value in values) if palette else (),
    )


def past_the_limit(width: int, height: int, max_pixels: int) -> Page | None:
    why = f"{width:,} x {height:,} is past the limit of {max_pixels:,} pixels"
    return Page(Facts("too-large", why)) if width * height > max_pixels else None
