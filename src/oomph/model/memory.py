"""What held a device's memory, where a source could see the tensors."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from oomph.model.failure import Phase
from oomph.model.report import Basis
from oomph.model.site import Site

STATE = ("parameters", "gradients", "optimizer")
TRAINING = ("forward", "backward", "optimizer")


class Holding(Struct, frozen=True, omit_defaults=True):
    """Live tensors that are alike. A census knows only their role."""

    bytes: int  # of them all
    role: str
    count: int = 1
    site: Site | None = None
    module: str = ""
    operation: str = ""
    shape: tuple[int, ...] = ()
    dtype: str = ""
    is_piled_up: bool = False  # over many turns of a loop, whether they ran or were carried forward


class HighPoint(Struct, frozen=True, omit_defaults=True):
    """All that was alive at one moment."""

    holdings: tuple[Holding, ...]
    phase: Phase | None = None
    site: Site | None = None  # where the phase began
    input_shape: tuple[int, ...] = ()
    keeps_graph: bool = False

    @property
    def bytes(self) -> int:
        return sum(holding.bytes for holding in self.holdings)

    @property
    def largest_tensor(self) -> Holding | None:
        """Outside the model's state."""
        return self._largest_of("activations", "other", "inputs")

    @property
    def largest_weight(self) -> Holding | None:
        return self._largest_of("parameters")

    def _largest_of(self, *roles: str) -> Holding | None:
        shaped = [holding for holding in self.of(*roles) if holding.shape]
        largest = max(shaped, key=lambda holding: holding.bytes // holding.count, default=None)
        return replace(largest, bytes=largest.bytes // largest.count, count=1) if largest else None

    def of(self, *roles: str) -> list[Holding]:
        """Without what has piled up."""
        return [holding for holding in self.holdings if holding.role in roles and not holding.is_piled_up]

    def held(self, *roles: str) -> int:
        return sum(holding.bytes for holding in self.of(*roles))


class Stage(Struct, frozen=True):
    """The steps of training before the one that runs out."""

    steps: int
    bytes: int  # their peak


class Memory(Struct, frozen=True, omit_defaults=True):
    basis: Basis
    high_points: tuple[HighPoint, ...]  # one for each phase, and one where the model's state is largest
    room: int | None = None  # for tensors, with the usual overheads
    safe_room: int | None = None  # for tensors, at the top of the range
    packed_room: int | None = None  # the same, if the allocator lost nothing between its pieces
    room_without_cap: int | None = None  # where the job limits itself
    cap_site: Site | None = None
    total_bytes: int | None = None  # what a card must have
    earlier_stage: Stage | None = None
    doubled_state: int = 0  # that a compiled step makes anew, while the old state is still alive
    is_in_ram: bool = False
    shapes_vary: bool = False
    is_upper_bound: bool = False  # much of it is tensors that were given the largest sizes that they could have

    @property
    def peak(self) -> HighPoint:
        return max(self.high_points, key=lambda point: point.bytes)

    @property
    def most_state(self) -> int:
        return max(point.held(*STATE) for point in self.high_points)

    def most_in(self, *phases: str) -> int:
        return max((point.bytes for point in self.high_points if point.phase in phases), default=0)

    @property
    def is_safe(self) -> bool:
        return self.safe_room is not None and self.peak.bytes <= self.safe_room

    def resized(self, size_of: Callable[[Holding, HighPoint], float]) -> "Memory":
        """What a change would leave. The peak can move to another phase, which bounds what the change saves."""
        points = []
        for point in self.high_points:
            holdings = tuple(replace(holding, bytes=int(size_of(holding, point))) for holding in point.holdings)
            points.append(replace(point, holdings=holdings))
        return replace(self, basis="inferred", high_points=tuple(points), total_bytes=None)


def busiest_site(holdings: list[Holding]) -> Site | None:
    sizes = Counter[Site]()
    for holding in holdings:
        if holding.site:
            sizes[holding.site] += holding.bytes
    return max(sizes, key=sizes.__getitem__, default=None)
