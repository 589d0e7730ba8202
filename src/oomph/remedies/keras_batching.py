"""Keras on TensorFlow 2: micro-batches with the full batch's gradients, and evaluation in batches.

loss, gradients = gradients_in_pieces(model, lambda x, y: loss_fn(y, model(x, training=True)), (x, y), rows=8)
optimizer.apply_gradients(zip(gradients, model.trainable_variables))

logits = evaluate_in_batches(model, test_images, rows=256)
"""

from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy as np
import tensorflow as tf

from ._function_rows import FunctionProof
from ._layers import layers_in
from ._pieces import BATCH_NORM, NotPerRowError, as_arguments, checking_rows, cut_rows, declared_shares, map_rows

__all__ = ["NotPerRowError", "evaluate_in_batches", "gradients_in_pieces"]


def gradients_in_pieces(
    model: Any,
    loss_of: Callable[..., Any],
    batch: Sequence[Any],
    rows: int,
    weight: Optional[Callable[..., Any]] = None,
    reduction: str = "mean",
    allow_batch_norm: bool = False,
    check: bool = True,
) -> Tuple[Any, List[Any]]:
    """`loss_of(*batch)` and its gradients for `model.trainable_variables`, computed `rows` at a time.

    Each piece's share is worked out from the loss's operations. Where pieces might give other gradients, it raises
    NotPerRowError.

    With `check=False` it takes your word instead: the loss is a mean over rows, or with `reduction="sum"` a sum, or a
    mean over something else, such as the tokens that are not masked, which `weight(*piece)` counts.
    """
    if not tf.executing_eagerly():
        raise ValueError("A graph could run all pieces at once. Put tf.function on loss_of, and call this outside it.")
    sizes, pieces = zip(*cut_rows(as_arguments(batch), rows))
    shares = declared_shares([float(weight(*piece)) for piece in pieces] if weight and not check else sizes, reduction)
    for layer in layers_in(model) if len(pieces) > 1 and not allow_batch_norm else ():
        if any(kind.__name__.endswith("BatchNormalization") for kind in type(layer).__mro__) and layer.trainable:
            raise NotPerRowError(BATCH_NORM.format(layer.name) + ".")
    if check and len(pieces) > 1:
        with checking_rows():
            shares = FunctionProof(loss_of, as_arguments(batch), sizes, True, allow_batch_norm).shares()
    total, totals = 0, None
    for share, piece in [(share, piece) for share, piece in zip(shares, pieces) if share]:
        with tf.GradientTape() as tape:
            loss = loss_of(*piece) * share
        gradients = tape.gradient(loss, list(model.trainable_variables))
        total, totals = total + loss, gradients if totals is None else list(map(_added, totals, gradients))
    return total, totals or []


def evaluate_in_batches(model: Any, inputs: Any, rows: int, check: bool = True) -> Any:
    """`model(inputs, training=False)`, `rows` at a time, as NumPy arrays. NotPerRowError names an operation that
    rules it out, unless `check=False`."""
    pieces = cut_rows((inputs,), rows)
    if check and len(pieces) > 1:
        with checking_rows():
            sizes = [size for size, _ in pieces]
            FunctionProof(lambda piece: model(piece, training=False), (inputs,), sizes).require_rows()

    def call(piece: Any) -> Any:
        return tf.nest.map_structure(lambda t: t if t is None else np.asarray(t), model(piece, training=False))

    return map_rows(call, pieces, np.concatenate)


def _added(a: Any, b: Any) -> Any:
    if a is None or b is None:
        return b if a is None else a
    if isinstance(a, tf.IndexedSlices) and isinstance(b, tf.IndexedSlices):  # optimizers treat these differently
        return tf.IndexedSlices(tf.concat([a.values, b.values], 0), tf.concat([a.indices, b.indices], 0), a.dense_shape)
    return tf.convert_to_tensor(a) + tf.convert_to_tensor(b)
