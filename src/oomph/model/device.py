"""A GPU, as far as memory is concerned."""

from msgspec import Struct

from oomph.model.report import Report

_FIRST_WITH_BFLOAT16 = (8, 0)


class Device(Struct, frozen=True):
    name: str
    memory_bytes: int  # the total that PyTorch reports, which is less than the size on the box
    capability: tuple[int, int] | None = None
    source: str = ""

    @property
    def has_bfloat16(self) -> bool | None:
        """None for a device that is known only by its size."""
        return self.capability >= _FIRST_WITH_BFLOAT16 if self.capability else None


class DeviceList(Report, frozen=True, kw_only=True):
    """The answer of `oomph gpus`."""

    gpus: tuple[Device, ...]
