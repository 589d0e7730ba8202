"""PyTorch: micro-batches with the full batch's gradients, and evaluation in batches.

optimizer.zero_grad()
loss = backward_in_pieces(model, lambda x, y: criterion(model(x), y), (images, labels), rows=8)
optimizer.step()

logits = evaluate_in_batches(model, test_images, rows=256)
"""

from contextlib import ExitStack
from typing import Any, Callable, Optional, Sequence

import torch

from ._nests import map_leaves
from ._pieces import (
    BATCH_NORM,
    NotPerRowError,
    as_arguments,
    checking_rows,
    cut_rows,
    declared_shares,
    map_rows,
    require_empty,
)
from ._torch_rows import TorchProof

__all__ = ["NotPerRowError", "backward_in_pieces", "evaluate_in_batches"]


def backward_in_pieces(
    model: Any,
    loss_of: Callable[..., Any],
    batch: Sequence[Any],
    rows: int,
    weight: Optional[Callable[..., Any]] = None,
    reduction: str = "mean",
    scaler: Any = None,
    allow_batch_norm: bool = False,
    check: bool = True,
) -> Any:
    """Does what `loss_of(*batch).backward()` does, `rows` at a time, and returns the loss. `scaler` is a GradScaler.

    Each piece's share is worked out from the loss's operations. Where pieces might give other gradients, it raises
    NotPerRowError before any has changed.

    With `check=False` it takes your word instead: the loss is a mean over rows, or with `reduction="sum"` a sum, or a
    mean over something else, such as the tokens that are not masked, which `weight(*piece)` counts.
    """
    sizes, pieces = zip(*cut_rows(as_arguments(batch), rows))
    shares = declared_shares([float(weight(*piece)) for piece in pieces] if weight and not check else sizes, reduction)
    if len(pieces) > 1 and not allow_batch_norm:
        _refuse_batch_norm(model, BATCH_NORM + ".")
    context: Any = ExitStack
    if len(pieces) > 1 and check:
        with checking_rows():
            proof = TorchProof(model, loss_of, as_arguments(batch), sizes, True, allow_batch_norm)
            shares, context = proof.shares(), proof.as_the_whole
            for piece in [piece for share, piece in zip(shares, pieces) if not share]:
                with torch.no_grad(), context():
                    require_empty(loss_of(*piece))
    counted = [(share, piece) for share, piece in zip(shares, pieces) if share]
    total = 0
    for number, (share, piece) in enumerate(counted, 1):
        with ExitStack() as stack:
            if number < len(counted) and isinstance(model, torch.nn.parallel.DistributedDataParallel):
                stack.enter_context(model.no_sync())
            with context():
                loss = loss_of(*piece) * share
            (scaler.scale(loss) if scaler else loss).backward()
        total = total + loss.detach()
    return total


def evaluate_in_batches(model: Any, inputs: Any, rows: int, device: Any = None, check: bool = True) -> Any:
    """`model(*inputs)` without gradients, `rows` at a time. With `device`, each piece goes there, and its
    outputs come back to the CPU. NotPerRowError names an operation that rules it out, unless `check=False`."""
    _refuse_batch_norm(model, "{} takes statistics over the batch. Call model.eval() first.")
    pieces = cut_rows(as_arguments(inputs), rows)
    context: Any = ExitStack
    if len(pieces) > 1 and check:
        with checking_rows():
            sizes = [size for size, _ in pieces]
            proof = TorchProof(model, lambda *piece: model(*_moved(piece, device)), as_arguments(inputs), sizes)
            proof.require_rows()
            context = proof.as_the_whole

    def call(*piece: Any) -> Any:
        with context():
            return _moved(model(*_moved(piece, device)), None if device is None else "cpu")

    with torch.no_grad():
        return map_rows(call, pieces, torch.cat)


def _moved(nest: Any, device: Any) -> Any:
    return nest if device is None else map_leaves(lambda t: t.to(device) if torch.is_tensor(t) else t, nest)


def _refuse_batch_norm(model: Any, message: str) -> None:
    for name, module in getattr(model, "named_modules", list)():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm) and (
            module.training or module.running_mean is None
        ):
            raise NotPerRowError(message.format(f"{name} ({type(module).__name__})"))
