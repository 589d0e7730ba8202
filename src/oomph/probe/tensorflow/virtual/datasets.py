"""What a tf.data pipeline's stages say of it before it is read: how many elements it has, and how large they are."""

import math
import re
from typing import Any, Callable, Dict, Iterator, List, Optional

from ...dry.streams import Findings
from . import compat
from .shapes import is_whole
from .tensors import count_of

FINDINGS = "oomph_findings"  # on an iterator's handle, or on the operation that starts it
FROM_PYTHON = "_oomph_from_python"  # on a generator's data set: whether each pass gets a generator of its own
_PASSES_ON = re.compile(r"Shuffle|Cache|Prefetch|Options|Model|Optimize|Restructured|Repeat|Take|Skip|Shard|Filter")
_KEEPS_COUNT = re.compile(r"(?:Parallel)?Map|Shuffle|Cache|Prefetch|Options|Model|Optimize|Restructured|Scan")
_BATCHES = re.compile(r"(?:Parallel|Padded|MapAnd)?Batch")
_PADS = ("PaddedBatch", "GroupByWindow", "DenseToRagged")


def kind_of(dataset: Any) -> str:
    return type(dataset).__name__.strip("_").replace("Dataset", "")


def inputs_of(dataset: Any) -> List[Any]:
    return [dataset._dataset] if compat.is_adapter(dataset) else list(dataset._inputs())


def stages_of(dataset: Any) -> Iterator[Any]:
    """From this one up to the sources."""
    yield dataset
    for earlier in inputs_of(dataset):
        yield from stages_of(earlier)


def number_in(dataset: Any, *names: str) -> Optional[int]:
    """A stage's setting, unless it is fed."""
    tensor = next((getattr(dataset, name) for name in names if hasattr(dataset, name)), None)
    value = None if tensor is None else compat.tensor_util.constant_value(tensor)
    return None if value is None else int(value)


def passes_on(dataset: Any) -> bool:
    """Its elements are its input's own tensors."""
    return compat.is_adapter(dataset) or bool(_PASSES_ON.fullmatch(kind_of(dataset)))


def _batches(dataset: Any, count: float) -> Any:
    rows = number_in(dataset, "_batch_size", "_batch_size_t")
    drops = number_in(dataset, "_drop_remainder", "_drop_remainder_t")
    return count if count == math.inf else (math.floor if drops else math.ceil)(count / rows)  # type: ignore[operator]


def _repeated(dataset: Any, count: float) -> Any:
    times: Any = number_in(dataset, "_count")
    return math.inf if times < 0 and count else count * max(times, 0)


def _taken(dataset: Any, count: float) -> Any:
    most: Any = number_in(dataset, "_count")
    return count if most < 0 else min(count, most)


def _sharded(dataset: Any, count: Any) -> Any:
    shards: Any = number_in(dataset, "_num_shards")
    return count if count == math.inf else math.ceil((count - number_in(dataset, "_index")) / shards)


_COUNTS: Dict[str, Callable[..., Any]] = {
    "Tensor": lambda dataset: 1,
    "TensorSlice": lambda dataset: dataset._tensors[0].shape.as_list()[0],
    "Range": lambda dataset: len(range(*(number_in(dataset, n) for n in ("_start", "_stop", "_step")))),  # type: ignore[arg-type]
    "AssertCardinality": lambda dataset, count: _stated(number_in(dataset, "_expected_cardinality")),
    "Repeat": _repeated,
    "Take": _taken,
    "Skip": lambda dataset, count: count - _taken(dataset, count) if count < math.inf else count,
    "Shard": _sharded,
    "Zip": lambda dataset, *counts: min(counts),
    "Concatenate": lambda dataset, *counts: sum(counts),
}


def _stated(cardinality: Any) -> Any:
    return cardinality if cardinality >= 0 else math.inf if cardinality == -1 else None


def length_of(dataset: Any, is_once: bool = False, known: Optional[Dict[int, float]] = None) -> Optional[float]:
    """It may be infinite. With `is_once`, nothing repeats. `known` has stages that were counted, by id."""
    if known and id(dataset) in known:
        return known[id(dataset)]
    kind, counts = kind_of(dataset), [length_of(earlier, is_once, known) for earlier in inputs_of(dataset)]
    if compat.is_adapter(dataset) or _KEEPS_COUNT.fullmatch(kind) or (is_once and kind == "Repeat"):
        return counts[0]
    if kind == "Repeat" and counts[0] is None and (number_in(dataset, "_count") or 0) < 0:
        return math.inf
    formula: Any = _batches if _BATCHES.fullmatch(kind) else _COUNTS.get(kind)
    try:
        return formula(dataset, *counts) if formula else None
    except (TypeError, ValueError, AttributeError):  # a count or a setting is unknown
        return None


def uncounted_stage(dataset: Any) -> Any:
    """The earliest stage from whose length this one's would follow."""
    inputs = inputs_of(dataset)
    follows = len(inputs) == 1 and length_of(dataset, known={id(inputs[0]): 1}) is not None
    return uncounted_stage(inputs[0]) if follows else dataset


def _rows_in_a_batch(dataset: Any) -> Optional[int]:
    for stage in stages_of(dataset):
        if _BATCHES.fullmatch(kind_of(stage)):
            return number_in(stage, "_batch_size", "_batch_size_t")
        if not passes_on(stage) and not _KEEPS_COUNT.fullmatch(kind_of(stage)):
            break
    return None


def element_bytes(dataset: Any) -> Optional[int]:
    """None unless its shapes are fixed, but for the rows of a last batch."""
    total = 0
    for shape, dtype in compat.parts_of_elements(dataset):
        sides = shape.as_list() if isinstance(shape, compat.TensorShape) and shape.ndims is not None else None
        if sides and sides[0] is None:
            sides[0] = _rows_in_a_batch(dataset)
        if sides is None or not is_whole(sides) or dtype.name in ("string", "variant"):
            return None
        total += count_of(sides) * dtype.size
    return total


def _examples_in_buckets(dataset: Any) -> Optional[int]:
    """The most that one pass has. Where they repeat before they are sorted, a rare bucket takes many passes to fill."""
    stage = next(stage for stage in stages_of(dataset) if not passes_on(stage) and kind_of(stage) != "Map")
    if kind_of(stage) != "GroupByWindow":
        return None
    filters = [earlier for earlier in stages_of(stage) if kind_of(earlier) == "Filter"]
    known: Dict[int, Any] = {}
    for earlier in reversed(filters):
        known[id(earlier)] = length_of(inputs_of(earlier)[0], known=known)
    length = length_of(inputs_of(stage)[0], known=known)
    return None if length is None or length == math.inf else int(length)


def findings_for(dataset: Any) -> Findings:
    """They are kept with the data set, for all passes through it."""
    if "_oomph_findings" not in vars(dataset):
        stages, length, period = list(stages_of(dataset)), length_of(dataset), length_of(dataset, is_once=True)
        findings = vars(dataset)["_oomph_findings"] = Findings(any(kind_of(stage) in _PADS for stage in stages))
        findings.is_repeatable = not any(FROM_PYTHON in vars(stage) for stage in stages)
        findings.is_endless = length == math.inf
        findings.stated_length = None if length in (None, math.inf) else int(length)
        findings.period = None if period in (None, math.inf) else int(period) + 1
        findings.period_in_rows = _examples_in_buckets(dataset) if findings.is_repeatable else None
    return vars(dataset)["_oomph_findings"]  # type: ignore[no-any-return]
