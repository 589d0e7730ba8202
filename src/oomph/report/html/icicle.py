"""The peak as an icicle: each row divides the one above it, by module and then by line."""

from collections import Counter
from collections.abc import Sequence

from markupsafe import Markup

from oomph.model.parts import peak_basis, short
from oomph.model.report import ROLES, Part, Report
from oomph.model.site import Site
from oomph.model.units import format_bytes, format_share
from oomph.report.html.fills import fills_for
from oomph.report.html.markup import figure, percent, tag
from oomph.report.html.source import Excerpts

_DEEPEST = 6
_LEAST_DIVIDED = 0.01  # of all; the rows under a smaller box would look empty
_FILLS = fills_for(ROLES)


def chart(report: Report, excerpts: Excerpts) -> Markup | None:
    parts = report.peak.parts if report.peak else ()
    if not any(part.site or part.path for part in parts):
        return None
    total = sum(part.bytes for part in parts)
    by = "variable" if report.run else "module" if any(part.role for part in parts) else "function"
    root = _Icicle(parts, excerpts).node("All tensors", parts, 0, total)
    return figure(
        f"{'What was alive' if report.run else 'The peak'}, by {by} and line",
        peak_basis(report),
        tag("div", root, class_="icicle"),
        tag("p", "Each row divides the one above it. A line leads to its source.", class_="remark caption"),
    )


class _Icicle:
    def __init__(self, parts: Sequence[Part], excerpts: Excerpts) -> None:
        self._total, self._excerpts = sum(part.bytes for part in parts), excerpts
        self._is_one_file = len({part.site.file for part in parts if part.site}) == 1

    def node(self, name: str, parts: Sequence[Part], depth: int, within: int, site: Site | None = None) -> Markup:
        size = sum(part.bytes for part in parts)
        roles = Counter[str]()
        for part in parts:
            roles[part.role or ""] += part.bytes
        known = [role for role in ROLES if roles[role]]
        strip = (tag("i", class_=_FILLS[role], style=f"width:{percent(roles[role], size)}") for role in known)
        said = f"{site or name}: {format_bytes(size)}, {format_share(size, self._total or 1)} of all tensors."
        said += "".join(f" {role.capitalize()} {format_bytes(roles[role])}." for role in known)
        inside = (tag("b", name), tag("span", format_bytes(size)), tag("span", *strip, class_="strip"))
        anchor = site and self._excerpts.anchor(site)
        box = tag("a", *inside, href=f"#{anchor}", title=said) if anchor else tag("button", *inside, title=said)
        below = None if site or size < _LEAST_DIVIDED * self._total else self._divided(parts, depth, size)
        return tag("div", box, below, class_="node", style=f"width:{percent(size, within)}")

    def _divided(self, parts: Sequence[Part], depth: int, size: int) -> Markup | None:
        groups: dict[str | Site | None, list[Part]] = {}
        for part in parts:
            is_deeper = depth < min(len(part.path), _DEEPEST)
            site = part.site and Site(part.site.file, part.site.line)
            groups.setdefault(part.path[depth] if is_deeper else site, []).append(part)
        if not any(groups):
            return None
        nodes = []
        for key, group in sorted(groups.items(), key=lambda entry: -sum(part.bytes for part in entry[1])):
            if isinstance(key, Site):
                name = f"line {key.line}" if self._is_one_file else short(key)
                nodes.append(self.node(name, group, depth + 1, size, key))
            else:
                nodes.append(self.node(key or "no line of yours", group, depth + 1, size))
        return tag("div", *nodes, class_="row")
