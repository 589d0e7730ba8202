"""Crops of a large image, in place of the whole."""

from collections.abc import Iterator

from oomph.changes.base import Change, Form
from oomph.clues.case import Case
from oomph.clues.scaling import is_training, of_passes
from oomph.model.proposal import Loss

_SMALLEST_TILED, _TILE = 256, 512


class TileInput(Change):
    slug = "tile-input"
    action = "Train on tiles or crops of each image."
    results = "different"
    loss = Loss.INPUT
    causes = {"activations": 70, "capacity": 70, "oversized-tensor": 18}

    def applies(self, case: Case, cause: str) -> bool:
        return case.image is not None and min(case.image) >= _SMALLEST_TILED and case.is_short_in_training

    def place(self, case: Case, cause: str) -> int:
        return min(25, self.causes[cause]) if case.batch == 1 else self.causes[cause]

    def forms(self, case: Case) -> Iterator[Form]:
        assert case.image
        tile = min(_TILE, min(case.image) // 2)
        ratio = case.image[0] * case.image[1] / tile**2
        detail = f"A {tile} x {tile} tile has {ratio:.0f} times fewer pixels, and activations fall in proportion."
        memory = of_passes(case.memory, lambda _: 1 / ratio, is_training) if case.memory and case.is_traced else None
        yield Form(tile, detail, memory, names={"tile": tile})
