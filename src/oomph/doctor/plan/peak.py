"""What was alive at the peak, grouped for the report."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.parts import merged
from oomph.model.report import ROLES, LargeTensor, LineBytes, ModuleBytes, Part, Peak
from oomph.simulate.judgement import Judgement

_MOST_LISTED = 20


def peak_of(fit: Judgement) -> Peak:
    timeline = fit.timeline
    roles, lines, modules = dict.fromkeys(ROLES, 0), Counter[tuple[str, int]](), Counter[str]()
    alike, parts = Counter[LargeTensor](), []
    for size, role, origin, is_projected in timeline.alive:
        role = role if role in roles else "other"
        roles[role] += size
        if origin.site:
            lines[origin.site.file, origin.site.line] += size
        # Numbered layers are alike, and count as one.
        module = re.sub(r"(?<=\.)\d+(?=\.)", "*", origin.module)
        if module:
            modules[module] += size
        parts.append((module, Part(size, (), origin.site, role)))
        if origin.shape and not is_projected:
            alike[LargeTensor(size, 1, origin.shape, origin.dtype, role, origin.operation, origin.site)] += 1
    largest = sorted(alike, key=lambda tensor: -tensor.bytes)[:_MOST_LISTED]
    return Peak(
        tensor_bytes=timeline.peak,
        reserved_bytes=timeline.limit_needed_on_the_cpu() if timeline.is_bfc and not fit.is_gpu else fit.reserved,
        total_bytes=fit.total,
        low_bytes=fit.low,
        high_bytes=fit.high,
        phase=timeline.mark.phase,
        by_role=roles,
        by_line=tuple(LineBytes(file, line, size) for (file, line), size in lines.most_common(_MOST_LISTED)),
        by_module=tuple(ModuleBytes(name, size) for name, size in modules.most_common(_MOST_LISTED)),
        largest=tuple(LargeTensor(t.bytes, alike[t], t.shape, t.dtype, t.role, t.operation, t.site) for t in largest),
        parts=merged(_placed(parts)),
    )


def _placed(parts: list[tuple[str, Part]]) -> Iterator[Part]:
    """What a numbered layer makes itself goes with what its like hold inside. A number stays with its list."""
    modules, paths = {module for module, _ in parts}, {}
    for module in modules:
        alike = re.sub(r"(?<=\.)\d+$", "*", module)
        is_shared = alike != module and any(other.startswith(f"{alike}.") for other in modules)
        paths[module] = tuple(filter(None, re.split(r"/|\.(?![*\d])", alike if is_shared else module)))
    return (replace(part, path=paths[module]) for module, part in parts)
