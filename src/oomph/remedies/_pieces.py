"""Cuts a batch into pieces of rows, and says how much of the batch's loss each piece is."""

import math
from contextlib import contextmanager
from typing import Any, Callable, Iterator, List, Optional, Sequence, Tuple

from ._nests import leaves_of, map_leaves

BATCH_NORM = "{} takes statistics over the batch (freeze it, or accept that with allow_batch_norm=True)"

Shares = List[float]
"""The whole batch's result is the sum of the pieces' results, each times its share."""


class NotPerRowError(ValueError):
    """Pieces might not give the whole run's result."""


@contextmanager
def checking_rows() -> Iterator[None]:
    """Whatever stops a check is a refusal, with its way out."""
    try:
        yield
    except Exception as error:
        is_refusal = isinstance(error, NotPerRowError)
        why = error if is_refusal else f"it cannot be followed without running it ({type(error).__name__}: {error})"
        raise NotPerRowError(
            f"Pieces might not give the whole batch's result, because {why}. Nothing was changed. Use the whole "
            "batch; or, if you know that no row affects another, pass check=False."
        ) from (None if is_refusal else error)


def check_rows(rows: Any) -> None:
    if not hasattr(rows, "__index__") or rows < 1:
        raise ValueError(f"rows must be a whole number above 0, not {rows!r}.")


def length_of(leaf: Any) -> Optional[int]:
    shape = getattr(leaf, "shape", None)
    return int(shape[0]) if shape is not None and len(shape) else None


def cut_rows(batch: Any, rows: int) -> List[Tuple[int, Any]]:
    check_rows(rows)
    lengths = {length_of(leaf) for leaf in leaves_of(batch)} - {None}
    count = lengths.pop() if len(lengths) == 1 else None
    if not count:
        raise ValueError("Every tensor in the batch must have the same number of rows, and at least one.")

    def piece(start: int) -> Any:
        return map_leaves(lambda leaf: leaf[start : start + rows] if length_of(leaf) else leaf, batch)

    return [(min(rows, count - start), piece(start)) for start in range(0, count, rows)]


def mean_shares(weights: Sequence[float]) -> Shares:
    total = sum(weights)
    # With nothing to count, the loss is whatever the user's own formula makes of that.
    return [weight / total if total else 1 / len(weights) for weight in weights]


def declared_shares(weights: Sequence[float], reduction: str) -> Shares:
    """On the caller's word."""
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction must be "mean" or "sum", not {reduction!r}.')
    return [1.0] * len(weights) if reduction == "sum" else mean_shares(weights)


def divided_shares(shares: Shares, divisors: Sequence[float], whole_divisor: float) -> Shares:
    if not whole_divisor:
        return mean_shares(shares)
    return [share * divisor / whole_divisor for share, divisor in zip(shares, divisors)]


def added_shares(terms: Sequence[Optional[Shares]]) -> Shares:
    """None stands for a term that no row affects, such as a penalty on the weights. It must count once in all."""
    first, *others = [term for term in terms if term is not None]
    if any(not math.isclose(a, b, rel_tol=1e-6) for other in others for a, b in zip(first, other)):
        raise NotPerRowError("the loss adds terms that are divided by different counts (take each by itself)")
    if None in terms and not math.isclose(sum(first), 1, rel_tol=1e-6):
        raise NotPerRowError("each piece would add the loss's fixed term again (take that term by itself)")
    return first


def require_empty(loss: Any) -> None:
    """A piece with no share is left out. That is right for 0 / 0, as where it is wholly masked, and not for 1 / 0."""
    if math.isinf(float(loss)):
        raise NotPerRowError("in one piece the loss divides by zero (give its divisor a minimum of 1)")


def map_rows(function: Callable[..., Any], pieces: Sequence[Tuple[int, Any]], join: Callable[[Any], Any]) -> Any:
    outputs = [function(*piece) for _, piece in pieces]
    columns = list(zip(*map(leaves_of, outputs)))
    for column in columns:
        if any(leaf is not None and length_of(leaf) != size for leaf, (size, _) in zip(column, pieces)):
            raise ValueError("Each output needs one row for each row of the input. Take means and sums afterwards.")
    remaining = iter(columns)
    return map_leaves(lambda leaf: next(remaining)[0] if leaf is None else join(next(remaining)), outputs[0])


def as_arguments(batch: Any) -> Any:
    return batch if isinstance(batch, (tuple, list)) else (batch,)
