"""What CUDA takes from a card outside a framework's allocator. docs/figures.md has the readings."""

from typing import NamedTuple

from oomph.catalog.gpus import model_of
from oomph.model.device import Device
from oomph.model.units import MIB


class Context(NamedTuple):
    least: int
    usual: int
    most: int


# In MiB, with kernels loaded lazily. It grows with the number of threads that the card can run at once.
_READ = {
    "t4": (110, 135, 175),
    "l4": (220, 255, 320),
    "v100": (330, 380, 450),
    "l40s": (370, 410, 480),
    "4090": (400, 490, 600),
    "a100": (420, 500, 580),
    "5090": (490, 600, 720),
    "h100": (696, 738, 778),
}
_LAZY, _LAZY_FROM_HOPPER = (110, 400, 1024), (600, 750, 1280)
_EAGER = (256, 400, 1536)  # all kernels at the start, as before CUDA 11.7; or where that is not known
_MOST_ON_A_SMALL_CARD, _MOST_SHARE = 640, 16


def context_of(card: Device, loads_lazily: bool) -> Context:
    if loads_lazily and model_of(card.name) in _READ:
        least, usual, most = _READ[model_of(card.name)]
    elif loads_lazily and card.capability and card.capability[0] in (9, 10):
        least, usual, most = _LAZY_FROM_HOPPER
    else:
        least, usual, most = _LAZY if loads_lazily else _EAGER
        most = min(max(card.memory_bytes // MIB // _MOST_SHARE, _MOST_ON_A_SMALL_CARD), most)
    return Context(least * MIB, usual * MIB, most * MIB)
