"""Compute the forward pass in 16 bits, and keep 32-bit weights."""

import re
from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.scaling import is_training, of_passes, with_more
from oomph.model.knob import Setting
from oomph.model.memory import HighPoint, Holding, Memory

_HAS_BFLOAT16 = (8, 0)
_STAYS_WIDE = re.compile(r"softmax|loss|entropy|layer_?norm|group_?norm|pow|exp|log|sum", re.IGNORECASE)


class MixedPrecision(Change):
    slug = "mixed-precision"
    action = "Use mixed precision."
    results = "rounding"
    causes = {"activations": 48, "capacity": 48}
    setting = Setting.PRECISION
    needs_code = True

    def applies(self, case: Case, cause: str) -> bool:
        precision = case.job.training.precision or case.facts.dtype or ""
        return case.is_on_cuda and "16" not in precision

    def forms(self, case: Case) -> Iterator[Form]:
        card = case.job.card
        has_bfloat16 = card is None or card.capability is None or card.capability >= _HAS_BFLOAT16
        memory = case.memory if case.is_traced else None
        yield Form("bfloat16" if has_bfloat16 else "float16", memory=memory and _mixed(memory))


def _mixed(memory: Memory) -> Memory:
    def share(holding: Holding) -> float:
        is_narrowed = holding.role == "activations" and not _STAYS_WIDE.search(holding.operation)
        return 0.5 if is_narrowed and holding.dtype == "float32" else 1

    def narrow_weights(point: HighPoint) -> int:
        return point.held("parameters") // 2 if point.phase in ("forward", "backward") else 0

    return with_more(of_passes(memory, share, is_training), "other", narrow_weights)
