"""Sizes, shapes and element types, and how they are written."""

import re
from decimal import Decimal
from math import prod

from oomph.model.errors import OomphError

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

ELEMENT_BYTES = {
    "bool": 1, "int8": 1, "uint8": 1,
    "float16": 2, "bfloat16": 2, "int16": 2, "uint16": 2,
    "float32": 4, "int32": 4, "uint32": 4,
    "float64": 8, "int64": 8, "uint64": 8, "complex64": 8,
    "complex128": 16,
}  # fmt: skip


def tensor_bytes(shape: tuple[int, ...] | None, dtype: str | None) -> int | None:
    if shape is None or dtype not in ELEMENT_BYTES:
        return None
    return prod(shape) * ELEMENT_BYTES[dtype]


def parse_size(text: str) -> int:
    """GiB and a bare G count in 1024s, and GB in 1000s."""
    found = re.fullmatch(r"(\d{1,20}(?:\.\d{0,20})?|\.\d{1,20}) *(?:([kmgt])(ib|b|i)?|b|bytes)?", text.strip().lower())
    size = 0
    if found and (found[2] or "." not in found[1]):
        base = 1000 if found[3] == "b" else KIB
        size = int(Decimal(found[1]) * base ** " kmgt".index(found[2] or " "))
    if not size:
        raise OomphError(f"{text!r} is not a size.", "Write it like 8GiB, 11.3GB, or as a whole number of bytes.")
    return size


def format_bytes(count: int) -> str:
    if count < KIB:
        return f"{count} bytes"
    units = ("KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
    power = min((count.bit_length() - 1) // 10, len(units))
    value = count / KIB**power
    decimals = 2 if power >= 3 or value < 10 else 0
    number = f"{value:,.{decimals}f}"
    return f"{number.removesuffix('.00')} {units[power - 1]}"


def format_rate(rate: float, noun: str) -> str:
    if rate < 0.75:
        return f"one {noun} every {1 / rate:,.0f} steps" if rate < 0.6 else f"a {noun} in most steps"
    return f"{rate:,.0f} {noun}{'s' * (round(rate) > 1)} each step"


def format_shape(shape: tuple[int, ...]) -> str:
    return " x ".join(map(str, shape)) or "scalar"


def format_share(part: int, whole: int) -> str:
    return "under 1%" if part * 100 < whole else f"{part / whole:,.0%}"


def format_seconds(seconds: float) -> str:
    """To two figures, since no time that oomph gives is surer than that."""
    units = (("days", 86_400, 2), ("hours", 3600, 2), ("minutes", 60, 2), ("s", 1, 1))
    name, size, _ = next((unit for unit in units if seconds >= unit[1] * unit[2]), ("ms", 0.001, 0))
    return f"{float(f'{seconds / size:.2g}'):,g} {name}"
