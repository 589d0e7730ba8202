"""How large the inputs are, and which of them will set the peak."""

from collections import Counter
from math import prod

from oomph.data.files import split_entry
from oomph.data.survey import Survey
from oomph.model.data import Bin, SizeCount, Sizes
from oomph.model.device import Device
from oomph.model.units import format_bytes, format_shape

_COMMONEST = 100
# VGG and U-Net begin with two layers of 64 channels in float32. The backward pass adds a gradient of that size.
_BYTES_A_PIXEL, _LAYERS_ALIVE = 64 * 4, 3
_TIMES_THE_MEDIAN, _TIMES_THE_UPPER_QUARTILE = 4, 3


def sizes_of(survey: Survey) -> Sizes | None:
    counts: Counter[tuple[int, int]] = Counter()
    examples: dict[tuple[int, int], str] = {}
    for entry in survey.inputs if survey.layout.kind != "arrays" else ():
        if (size := survey.facts[entry].size) and all(size):
            counts[size] += 1
            examples.setdefault(size, split_entry(entry)[0])
    if not counts:
        return None

    def counted(size: tuple[int, int]) -> SizeCount:
        return SizeCount(*size, counts[size], examples[size])

    ordered = sorted(counts.elements(), key=prod)
    bins = Counter(1 << prod(size).bit_length() - 1 for size in ordered)
    return Sizes(
        distinct=len(counts),
        smallest=counted(ordered[0]),
        median=counted(ordered[(len(ordered) - 1) // 2]),
        largest=counted(ordered[-1]),
        commonest=tuple(counted(size) for size, _ in counts.most_common(_COMMONEST)),
        histogram=tuple(Bin(*pair) for pair in bins.items()),
    )


def check_sizes(survey: Survey) -> None:
    sized = [(entry, size) for entry in survey.inputs if (size := survey.facts[entry].size) and all(size)]
    if survey.layout.kind == "arrays" or len(sized) < 3:
        return
    sized.sort(key=lambda pair: prod(pair[1]))
    median, quartile = (prod(sized[(len(sized) - 1) * part // 4][1]) for part in (2, 3))
    for entry, size in reversed(sized):
        if prod(size) >= max(_TIMES_THE_MEDIAN * median, _TIMES_THE_UPPER_QUARTILE * quartile):
            decoded = format_bytes(4 * survey.facts[entry].numbers)
            detail = f"{format_shape(size)}, {prod(size) / median:,.0f} times the median's pixels; {decoded} as float32"
            survey.blame("size-outlier", entry, detail)


def check_against_card(survey: Survey, card: Device) -> None:
    """A classifier's images are always scaled down first, so they are left out."""
    for example in survey.layout.examples if survey.layout.kind != "arrays" else ():
        size = survey.facts[example.input].size
        if size and not example.label and (layer := prod(size) * _BYTES_A_PIXEL) * _LAYERS_ALIVE > card.memory_bytes:
            detail = (
                f"{format_shape(size)}: {_LAYERS_ALIVE} x {format_bytes(layer)}, "
                f"against the {format_bytes(card.memory_bytes)} of {card.name}"
            )
            survey.blame("too-large-for-card", example.input, detail)
