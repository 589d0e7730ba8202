"""The parts of a peak, few enough to draw."""

from collections import Counter
from collections.abc import Iterable

from oomph.model.report import Basis, Part, Report
from oomph.model.site import Site

_MOST_PARTS = 120


def merged(parts: Iterable[Part]) -> tuple[Part, ...]:
    """Largest first. The smallest lose their place and keep their role, so the sum stays the same."""
    sizes = Counter[tuple[tuple[str, ...], Site | None, str | None]]()
    for part in parts:
        sizes[part.path, part.site, part.role] += part.bytes
    for key, _ in sizes.most_common()[_MOST_PARTS:]:
        size = sizes.pop(key)
        sizes[(), None, key[2]] += size
    return tuple(Part(size, *key) for key, size in sizes.most_common() if size)


def peak_basis(report: Report) -> Basis:
    return "simulated" if report.command in ("plan", "fit") else "measured"


def short(site: Site) -> str:
    """Without the folder, which may be another system's."""
    return str(site).replace("\\", "/").rpartition("/")[2]
