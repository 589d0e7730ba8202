"""The cards that oomph knows, and finding one by whatever its owner calls it."""

import re
from difflib import get_close_matches
from typing import Literal

from oomph.model.device import Device
from oomph.model.errors import OomphError
from oomph.model.units import GIB, MIB

Memory = Literal["gddr", "ecc", "hbm"]

# The percentage and the least MiB that a driver is taken to keep: more than on any card in _SEEN.
_KEPT: dict[Memory, tuple[int, int]] = {"gddr": (6, 384), "ecc": (10, 384), "hbm": (3, 384)}

# Name, compute capability, kind of memory, and the lowest total in MiB that PyTorch printed in public logs.
# Where it printed GiB, this is the bottom of that rounding.
_SEEN: tuple[tuple[str, float, Memory, int], ...] = (
    ("GTX 1650 4GB", 7.5, "gddr", 3904),
    ("GTX 1660 6GB", 7.5, "gddr", 5928),
    ("RTX 2060 6GB", 7.5, "gddr", 5918),
    ("RTX 2080 SUPER 8GB", 7.5, "gddr", 7982),
    ("RTX 2080 Ti 11GB", 7.5, "gddr", 11012),
    ("RTX 3060 12GB", 8.6, "gddr", 11938),
    ("RTX 3090 24GB", 8.6, "gddr", 24110),
    ("RTX 3090 Ti 24GB", 8.6, "gddr", 24214),
    ("RTX 4060 Ti 8GB", 8.9, "gddr", 7806),
    ("RTX 4070 Ti SUPER 16GB", 8.9, "gddr", 15934),
    ("RTX 4080 16GB", 8.9, "gddr", 16049),
    ("RTX 4090 24GB", 8.9, "gddr", 24069),
    ("RTX 5090 32GB", 12.0, "gddr", 32107),
    ("RTX A5000 24GB", 8.6, "ecc", 24114),
    ("RTX A6000 48GB", 8.6, "ecc", 48676),
    ("RTX 6000 Ada 48GB", 8.9, "ecc", 48509),
    ("RTX PRO 6000 Blackwell 96GB", 12.0, "ecc", 97250),
    ("K80 12GB", 3.7, "ecc", 11441),
    ("P100 16GB", 6.0, "hbm", 16269),
    ("V100 16GB", 7.0, "hbm", 16130),
    ("V100 32GB", 7.0, "hbm", 32494),
    ("T4 16GB", 7.5, "ecc", 14913),
    ("A10G 24GB", 8.6, "ecc", 22587),
    ("A100 40GB", 8.0, "hbm", 40320),
    ("A100 80GB", 8.0, "hbm", 81038),
    ("L4 24GB", 8.9, "ecc", 22561),
    ("L40S 48GB", 8.9, "ecc", 45450),
    ("H100 80GB", 9.0, "hbm", 80993),
    ("H20 96GB", 9.0, "hbm", 97285),
    ("H200 141GB", 9.0, "hbm", 143068),
)

# TensorFlow prints the total to two decimals of a GiB. These are the bottom of that rounding.
_SEEN_BY_TENSORFLOW = (("GTX 950M 2GB", 5.0, 2001), ("GTX 950M 4GB", 5.0, 4039))

# Known only by the size on the box. Sightings at exactly that size, as Windows gives, count for nothing.
_NOMINAL: tuple[tuple[float, Memory, str], ...] = (
    (5.0, "gddr", "GTX 960M 2GB, GTX 960M 4GB"),
    (5.2, "gddr", "GTX 960 2GB, GTX 960 4GB, GTX 970 4GB, GTX 980 4GB, GTX 980 Ti 6GB, TITAN X 12GB"),
    (5.2, "ecc", "M40 12GB, M40 24GB, M60 8GB"),
    (6.0, "hbm", "P100 12GB"),
    (6.1, "gddr", "GTX 1050 2GB, GTX 1050 Ti 4GB, GTX 1060 3GB, GTX 1060 6GB, GTX 1070 8GB, GTX 1070 Ti 8GB"),
    (6.1, "gddr", "GTX 1080 8GB, GTX 1080 Ti 11GB, TITAN Xp 12GB"),
    (6.1, "ecc", "P4 8GB, P40 24GB"),
    (7.0, "hbm", "TITAN V 12GB"),
    (7.5, "gddr", "GTX 1650 Ti 4GB, GTX 1660 SUPER 6GB, GTX 1660 Ti 6GB, RTX 2060 SUPER 8GB, RTX 2070 8GB"),
    (7.5, "gddr", "RTX 2070 SUPER 8GB, RTX 2080 8GB, TITAN RTX 24GB"),
    (7.5, "ecc", "Quadro RTX 6000 24GB, Quadro RTX 8000 48GB"),
    (8.0, "hbm", "A30 24GB, A800 40GB, A800 80GB"),
    (8.6, "gddr", "RTX 3050 6GB, RTX 3050 8GB, RTX 3050 Laptop 4GB, RTX 3050 Ti Laptop 4GB, RTX 3060 Laptop 6GB"),
    (8.6, "gddr", "RTX 3060 Ti 8GB, RTX 3070 8GB, RTX 3070 Laptop 8GB, RTX 3070 Ti 8GB, RTX 3080 10GB"),
    (8.6, "gddr", "RTX 3080 12GB, RTX 3080 Laptop 8GB, RTX 3080 Laptop 16GB, RTX 3080 Ti 12GB"),
    (8.6, "ecc", "A10 24GB, A40 48GB, RTX A2000 6GB, RTX A2000 12GB, RTX A4000 16GB, RTX A4500 20GB"),
    (8.9, "gddr", "RTX 4050 Laptop 6GB, RTX 4060 8GB, RTX 4060 Laptop 8GB, RTX 4060 Ti 16GB, RTX 4070 12GB"),
    (8.9, "gddr", "RTX 4070 Laptop 8GB, RTX 4070 SUPER 12GB, RTX 4070 Ti 12GB, RTX 4080 Laptop 12GB"),
    (8.9, "gddr", "RTX 4080 SUPER 16GB, RTX 4090 Laptop 16GB"),
    (8.9, "ecc", "L20 48GB, L40 48GB, RTX 4000 Ada 20GB, RTX 5000 Ada 32GB"),
    (9.0, "hbm", "GH200 96GB, H100 NVL 94GB, H800 80GB"),
    (10.0, "hbm", "B200 180GB"),
    (12.0, "gddr", "RTX 5060 8GB, RTX 5060 Ti 8GB, RTX 5060 Ti 16GB, RTX 5070 12GB, RTX 5070 Ti 16GB, RTX 5080 16GB"),
)

_SIZE = re.compile(r"(\d+)[\s_-]*g(?:i?b)?(?![a-z])")
_NOISE = re.compile(r"nvidia|geforce|tesla|quadro|[gr]tx|gpu|generation|blackwell|pcie|sxm\d?|hbm\de?|[^a-z0-9]")


def _capability(number: float) -> tuple[int, int]:
    return divmod(round(number * 10), 10)


def _parts(name: str) -> tuple[str, int | None]:
    """The model, without what people leave out, and the size in GB if one is named."""
    name = name.lower()
    # The 10G of an A10G is its model, and no size.
    size = next((found for found in _SIZE.finditer(name) if not name[: found.start()][-1:].isalpha()), None)
    rest = name[: size.start()] + name[size.end() :] if size else name
    return _NOISE.sub("", rest.replace("mobile", "laptop")), int(size[1]) if size else None


def model_of(name: str) -> str:
    """Such as `a100`, whatever its size and its maker's other words."""
    return _parts(name)[0]


def _derived(name: str, capability: float, memory: Memory) -> Device:
    nominal = (_parts(name)[1] or 0) * GIB // MIB
    percent, least = _KEPT[memory]
    kept = max(-(-nominal * percent // 100), least)
    source = f"derived, errs low: nominal less {kept:,} MiB"
    return Device(name, (nominal - kept) * MIB, _capability(capability), source)


def _all() -> tuple[Device, ...]:
    cards = [
        Device(name, mib * MIB, _capability(capability), "seen: PyTorch's lowest total in public logs")
        for name, capability, _, mib in _SEEN
    ]
    cards += [
        Device(name, mib * MIB, _capability(capability), "seen: TensorFlow's total in a public log")
        for name, capability, mib in _SEEN_BY_TENSORFLOW
    ]
    cards += [_derived(name, capability, kind) for capability, kind, names in _NOMINAL for name in names.split(", ")]
    return tuple(sorted(cards, key=lambda card: (card.memory_bytes, card.name)))


GPUS = _all()


def find_gpu(name: str, offers_memory: bool = True) -> Device:
    """Where a model comes in several sizes and none is named, the smallest: a wrong "fits" costs the most."""
    model, size = _parts(name)
    same_model = [card for card in GPUS if _parts(card.name)[0] == model]
    same_model = same_model or [card for card in GPUS if _parts(card.name)[0] == model + "laptop"]
    for card in same_model:
        if size in (None, _parts(card.name)[1]):
            return card
    near = [card.name for card in same_model or gpus_like(name)[:4] or _spelt_like(model)]
    guess = f"Did you mean {' or '.join(near)}? " if near else ""
    otherwise = "; for any other, give --memory SIZE" if offers_memory else ""
    raise OomphError(f"No GPU is known as {name!r}.", f"{guess}oomph gpus lists them all{otherwise}.")


def gpus_like(name: str) -> list[Device]:
    """Every card whose name holds this one."""
    model, size = _parts(name)
    if not model and size is None:
        return [card for card in GPUS if name.strip() and name.strip().lower() in card.name.lower()]
    return [card for card in GPUS if model in _parts(card.name)[0] and size in (None, _parts(card.name)[1])]


def _spelt_like(model: str) -> list[Device]:
    smallest = {_parts(card.name)[0]: card for card in reversed(GPUS)}
    return [smallest[found] for found in get_close_matches(model, smallest, n=3, cutoff=0.5)]
