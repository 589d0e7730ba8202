"""What CUDA takes from a card outside a framework's allocator. docs/figures.md has the readings."""

from typing import NamedTuple

from oomph.catalog.gpus import model_of
from oomph.model.device import Device
from oomph.model.dry_run import KernelLoading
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
_OTHER_CARD, _OTHER_FROM_HOPPER = (110, 400, 1024), (600, 750, 1280)
_OTHER_FRAMEWORK = (256, 400, 1536)
_MOST_FOR_ALL_KERNELS = 1600  # more than usual, where they are all loaded at the start
_SMALL_CARDS_LIMIT, _LIMIT_SHARE = 640, 16


def context_of(card: Device, loading: KernelLoading | None) -> Context:
    """`loading` is known only for PyTorch."""
    limit = max(card.memory_bytes // MIB // _LIMIT_SHARE, _SMALL_CARDS_LIMIT)  # on what has not been read
    if loading and model_of(card.name) in _READ:
        least, usual, most = _READ[model_of(card.name)]
    elif loading and card.capability and card.capability[0] in (9, 10):
        least, usual, most = _OTHER_FROM_HOPPER
    else:
        least, usual, most = _OTHER_CARD if loading else _OTHER_FRAMEWORK
        most = min(most, limit)
    if loading == "either":
        most = usual + min(_MOST_FOR_ALL_KERNELS, limit)
    return Context(least * MIB, usual * MIB, most * MIB)
