"""The section of `oomph gpus`: a line for each card."""

from collections.abc import Iterator

from oomph.model.device import Device, DeviceList
from oomph.model.units import format_bytes
from oomph.report.sections import Item, Section


def closing(report: DeviceList, verbose: bool) -> Iterator[Section]:
    yield Section("pairs", "", tuple(map(_card, report.gpus)))


def _card(card: Device) -> Item:
    capability = "sm_{}{}, ".format(*card.capability) if card.capability else ""
    return Item(f"{format_bytes(card.memory_bytes)}, {capability}{card.source}", card.name)
