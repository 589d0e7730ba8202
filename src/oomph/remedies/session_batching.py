"""TensorFlow 1 sessions: micro-batches with the full batch's gradients, and evaluation in batches.

pairs = optimizer.compute_gradients(loss)
train_op = optimizer.apply_gradients(pairs)
value = train_in_pieces(session, train_op, loss, pairs, {x: images, y: labels}, rows=8)

right = evaluate_in_batches(session, accuracy, {x: test_images, y: test_labels}, rows=256)
"""

from typing import Any, Dict, List, Sequence, Tuple

import numpy as np

from ._graph_shares import LossShares
from ._graphs import feeds_by_name, operations_behind
from ._nests import leaves_of
from ._pieces import BATCH_NORM, NotPerRowError, Shares, check_rows, checking_rows, declared_shares
from ._rows import RowProof, row_pieces, rows_fed

__all__ = ["NotPerRowError", "evaluate_in_batches", "train_in_pieces"]


def evaluate_in_batches(session: Any, fetches: Any, feed_dict: Any, rows: int) -> Any:
    """`session.run(fetches, feed_dict)`, `rows` at a time. NotPerRowError names an operation that rules it out."""
    values, _, names = _read_feeds(session, feed_dict, rows)
    return RowProof(session.graph, fetches, values, names).run(session.run, fetches, values, rows)


def train_in_pieces(
    session: Any,
    train_op: Any,
    loss: Any,
    gradients_and_variables: Sequence[Any],
    feed_dict: Any,
    rows: int,
    weight: Any = None,
    reduction: str = "mean",
    allow_batch_norm: bool = False,
    check: bool = True,
) -> Any:
    """Runs `train_op` once, with gradients gathered `rows` at a time, and returns the loss. Give the gradients as
    `compute_gradients` returned them, before any clipping.

    Each piece's share is worked out from the graph. Where pieces might give another step, it raises NotPerRowError
    before anything has changed.

    With `check=False` it takes your word instead: the loss is a mean over rows, or with `reduction="sum"` a sum, or a
    mean over something else, such as the tokens that are not masked, which the tensor `weight` counts.
    """
    values, count, names = _read_feeds(session, feed_dict, rows)
    updates = session.graph.get_collection("update_ops")
    if updates and count > rows and not allow_batch_norm:
        raise NotPerRowError(BATCH_NORM.format(updates[0].name) + ".")
    pieces = list(row_pieces(values, names, count, rows))
    is_weighted = weight is not None and not check
    shares = declared_shares([float(session.run(weight, fed)) if is_weighted else n for n, fed in pieces], reduction)
    gradients = list({id(g): g for g, _ in gradients_and_variables if g is not None}.values())
    if check and len(pieces) > 1:
        with checking_rows():
            if not allow_batch_norm:
                _require_only_gradients(train_op, gradients, names)
            shares = _proven_shares(session, loss, values, names, pieces, allow_batch_norm)
    totals: List[Any] = [None] * (len(gradients) + 1)
    for share, (_, fed) in zip(shares, pieces):
        if share:  # else it is wholly masked, and its mean is 0 / 0
            totals = [_added(a, b, share) for a, b in zip(totals, session.run([loss, *gradients], fed))]
    # With the gradients fed, rows are read only by batch norm's moving averages, where those are allowed.
    session.run(train_op, {**pieces[-1][1], **dict(zip(gradients, totals[1:]))})
    return totals[0]


def _require_only_gradients(train_op: Any, gradients: List[Any], names: List[str]) -> None:
    parts = [(g.values, g.indices, g.dense_shape) if hasattr(g, "indices") else (g,) for g in gradients]
    fed = {tensor.name for tensors in parts for tensor in tensors if tensor is not None}
    for op in operations_behind(leaves_of(train_op), fed):
        if any(tensor.name in names for tensor in op.inputs):
            raise NotPerRowError(f"the step also reads the batch at {op.name}, which would see only one piece")


def _proven_shares(session: Any, loss: Any, values: Any, names: Any, pieces: Any, allow_batch_norm: bool) -> Shares:
    def value_in(tensor: Any, number: Any) -> Any:
        if number is not None:
            return session.run(tensor, pieces[number][1])
        return RowProof(session.graph, tensor, values, names, True, allow_batch_norm, False).run(
            session.run, tensor, values, pieces[0][0]
        )

    proof = RowProof(session.graph, loss, values, names, True, allow_batch_norm, is_fed_back=False)
    return LossShares(proof, [size for size, _ in pieces], value_in).of_loss(loss)


def _read_feeds(session: Any, feed_dict: Any, rows: int) -> Tuple[Dict[str, Any], int, List[str]]:
    check_rows(rows)
    values = feeds_by_name(session.graph, feed_dict)
    count, names = rows_fed(session.graph, values)
    if not count:
        raise ValueError("No feed has rows to divide. Give the placeholders None as their first dimension.")
    return values, count, names


def _added(total: Any, part: Any, share: float) -> Any:
    if not hasattr(part, "indices"):
        return part * share if total is None else total + part * share
    values, indices = ([], []) if total is None else ([total.values], [total.indices])
    return part._replace(
        values=np.concatenate([*values, part.values * share]), indices=np.concatenate([*indices, part.indices])
    )
