"""A device's memory as one bar, against its limit."""

from collections.abc import Sequence

from markupsafe import Markup

from oomph.model.fit import FitReport
from oomph.model.parts import peak_basis
from oomph.model.plan import PlanReport
from oomph.model.report import Report, Share
from oomph.model.units import format_bytes
from oomph.report.html.fills import fills_for
from oomph.report.html.markup import figure, joined, percent, swatch, tag

_UNUSED = ("free", "rest")


def card(report: Report) -> Markup | None:
    """As it was when a request failed. The request starts where the free memory does."""
    failure, shares = report.failure, report.memory
    facts = failure.facts if failure and failure.kind == "device-oom" else None
    if isinstance(report, PlanReport | FitReport):
        return None
    if not shares and facts and facts.capacity_bytes and facts.requested_bytes:
        shares = (Share("rest", "The limit; what filled it is not known", facts.capacity_bytes, "measured"),)
    if not shares:
        return None
    whole, requested = sum(share.bytes for share in shares), (facts and facts.requested_bytes) or 0
    used = sum(share.bytes for share in shares if share.slug not in _UNUSED)
    scale = max(whole, used + requested)
    request = Share("request", "The request that failed", requested, "measured")
    beside = tag("i", class_="fill-request", style=f"left:{percent(used, scale)};width:{percent(requested, scale)}")
    # Its words go on whichever side has more room.
    is_late = used > scale - used - requested
    side = f"right:{percent(scale - used, scale)}" if is_late else f"left:{percent(used + requested, scale)}"
    words = tag("span", f"asked for {format_bytes(requested)}", style=side if 2 * requested < scale else "right:0")
    return figure(
        "The card, when the request failed" if requested else "Where the memory went",
        " and ".join(dict.fromkeys(share.basis for share in shares)),
        tag(
            "div",
            _bar(shares, scale),
            tag("div", beside, words, class_="beside") if requested else None,
            limit_mark(format_bytes(whole), whole, scale),
            class_="gauge",
        ),
        _legend([*shares, request] if requested else shares),
    )


def peak(report: Report) -> Markup | None:
    found, basis = report.peak, peak_basis(report)
    if found is None or not any(found.by_role.values()):
        return None
    shares = [Share(role, role.capitalize(), size, basis) for role, size in found.by_role.items() if size]
    if found.total_bytes and found.reserved_bytes and found.total_bytes > found.tensor_bytes:
        shares.append(Share("cache", "Reserved, unused", max(found.reserved_bytes - found.tensor_bytes, 0), basis))
        shares.append(Share("overhead", "CUDA context", max(found.total_bytes - found.reserved_bytes, 0), "inferred"))
    job = report.plan if isinstance(report, PlanReport) else report.fit if isinstance(report, FitReport) else None
    device, total = job.device if job else None, sum(share.bytes for share in shares)
    low, high = found.low_bytes or total, found.high_bytes or total
    scale = max(total, high, device.memory_bytes if device else 0)
    whisker = tag("i", class_="whisker", style=f"left:{percent(low, scale)};width:{percent(high - low, scale)}")
    limit = None
    if device:
        size = format_bytes(device.memory_bytes)
        limit = limit_mark(f"{device.name}: {size}" if device.source else size, device.memory_bytes, scale)
    heading = "What was alive at the failure" if report.run else "The peak"
    return figure(
        f"{heading}{', as the job stands' * isinstance(report, FitReport)}: {format_bytes(total)}",
        basis,
        tag("div", _bar(shares, scale), whisker if low < high else None, limit, class_="gauge"),
        _legend([share for share in shares if share.bytes], basis),
        remark=f"The bracket is the range that the unknowns leave: {format_bytes(low)} to {format_bytes(high)}."
        if low < high
        else None,
    )


def limit_mark(label: str, limit: int, scale: int) -> Markup:
    side = "leftwards" if 2 * limit > scale else "rightwards"
    return tag("div", tag("span", label), class_=f"limit {side}", style=f"--at:{percent(limit, scale)}")


def _fills(shares: Sequence[Share]) -> dict[str, str]:
    return {**fills_for(share.slug for share in shares), "request": "fill-request"}


def _bar(shares: Sequence[Share], scale: int) -> Markup:
    """The legend says the same in words."""
    fills = _fills(shares)
    pieces = (
        tag("i", class_=fills[s.slug], style=f"width:{percent(s.bytes, scale)}", title=s.label)
        for s in shares
        if s.bytes
    )
    return tag("div", *pieces, class_="bar", aria_hidden="true")


def _legend(shares: Sequence[Share], usual_basis: str = "measured") -> Markup:
    fills = _fills(shares)

    def entry(share: Share) -> Markup:
        label = share.label + (f" ({share.basis})" if share.basis != usual_basis else "")
        return joined(swatch(fills[share.slug]), tag("span", label), tag("b", format_bytes(share.bytes)))

    return tag("ul", *(tag("li", entry(share)) for share in shares), class_="legend")
