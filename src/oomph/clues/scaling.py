"""How the tensors of a high point would shrink with the batch or the input."""

from collections.abc import Callable
from math import prod

from msgspec.structs import replace

from oomph.clues.case import Case
from oomph.clues.tensors import sides_of
from oomph.model.memory import HighPoint, Holding, Memory

_CASTS = ("_to_copy", "to", "Cast", "convert_element_type")
Sides = tuple[int, int]
Share = Callable[[Holding], float]


def of_passes(memory: Memory, share: Share, is_affected: Callable[[HighPoint], bool]) -> Memory:
    """With this share left of each tensor that a pass through the model makes or is given."""
    weights = _weight_shapes(memory)

    def size_of(holding: Holding, point: HighPoint) -> float:
        is_scaled = is_affected(point) and _is_of_a_pass(holding, point, weights)
        return holding.bytes * share(holding) if is_scaled else holding.bytes

    return memory.resized(size_of)


def with_images(memory: Memory, usual: Sides, resize: Callable[[HighPoint, Sides], Sides]) -> Memory:
    """Each high point with its images at another height and width. It keeps those, so that changes can be piled up."""
    points, weights = [], _weight_shapes(memory)
    for point in memory.high_points:
        old = sides_of(point.input_shape) or usual
        new = resize(point, old)
        holdings = tuple(
            replace(holding, bytes=holding.bytes * prod(new) // prod(old))
            if _is_of_a_pass(holding, point, weights)
            else holding
            for holding in point.holdings
        )
        points.append(replace(point, holdings=holdings, input_shape=_with_sides(point.input_shape, old, new)))
    return replace(memory, basis="inferred", high_points=tuple(points), total_bytes=None)


def _weight_shapes(memory: Memory) -> set[tuple[int, ...]]:
    return {holding.shape for point in memory.high_points for holding in point.of("parameters")}


def _with_sides(shape: tuple[int, ...], old: Sides, new: Sides) -> tuple[int, ...]:
    starts = [axis for axis in range(len(shape)) if shape[axis : axis + 2] == old]
    return (*shape[: starts[-1]], *new, *shape[starts[-1] + 2 :]) if starts else shape


def _is_of_a_pass(holding: Holding, point: HighPoint, weights: set[tuple[int, ...]]) -> bool:
    if holding.is_piled_up or (holding.shape in weights and holding.operation in _CASTS):
        return False
    if holding.role == "inputs":  # a whole data set stays as it is
        return not (holding.shape and point.input_shape) or holding.shape[0] <= max(point.input_shape[:2])
    if holding.role == "other":  # without a shape it is a library's scratch space, or a census's remainder
        return bool(holding.shape) or point.phase is None
    return holding.role == "activations"


def is_training(point: HighPoint) -> bool:
    return point.phase not in ("evaluation", "setup")


def is_evaluation(point: HighPoint) -> bool:
    return point.phase in ("evaluation", None)


def with_more(memory: Memory, role: str, size_at: Callable[[HighPoint], int]) -> Memory:
    points = (replace(p, holdings=(*p.holdings, Holding(max(size_at(p), 0), role))) for p in memory.high_points)
    return replace(memory, high_points=tuple(points))


def with_adapters(memory: Memory) -> Memory:
    """Only LoRA's adapters train. At the usual rank they have about a hundredth as many weights as the model."""
    return memory.resized(lambda h, _: h.bytes / 100 if h.role in ("gradients", "optimizer") else h.bytes)


def round_numbers_below(number: int, least: int) -> list[int]:
    """Such as 96, 64, 48 and 32, largest first."""
    sizes = {base << power for base in (1, 3) for power in range(number.bit_length())}
    return sorted((size for size in sizes if least <= size < number), reverse=True)


def with_batch(case: Case, rows: int) -> Memory:
    """Evaluation is taken to share the training's setting if it has the same batch."""
    training = case.job.training
    assert case.memory and training.batch
    share, is_shared = rows / training.batch, training.evaluation_batch == training.batch
    return of_passes(case.memory, lambda _: share, lambda point: is_shared or is_training(point))
