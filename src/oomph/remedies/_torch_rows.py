"""Proves from its operations that a PyTorch call can be made a few rows at a time.

The call is recorded on the whole batch and on a piece. Both must run the same operations, and the dimension that holds
a tensor's rows is the one whose size differs. Each storage has a label, so views need no rules of their own.
"""

import math
from contextlib import ExitStack
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import torch

from ._nests import leaves_of, map_leaves
from ._pieces import BATCH_NORM, NotPerRowError, Shares, added_shares, divided_shares, length_of, mean_shares
from ._torch_record import SELECTION, Answering, Record, Seen, Step, record, without_values
from ._torch_row_rules import CLASS_LOSSES, DRAWS_EACH, FILLS, IGNORES_VALUES, MEAN_LOSSES, keeps_rows

_SIZE_ARGUMENTS = ("size", "shape", "stride", "repeats", "N", "output_size")
_LINEAR = ("neg", "clone", "_to_copy", "sum", "mean", "add", "sub", "rsub", "stack", "cat")
_MEAN, _SUM = 1, 2  # of a loss's `reduction`


class _Rows(NamedTuple):
    """The element at an offset belongs to row `offset // stride % count`."""

    stride: int
    are_numbers: bool = False  # as from arange(len(x))
    selection: Optional[int] = None  # which mask chose the elements that really are there


class _Total(NamedTuple):
    """A result of all the rows. `shares` make it from the pieces' results, and `values` are those results."""

    shares: Optional[Shares]
    values: Optional[List[Any]] = None
    why: str = ""


class _Mixed(NamedTuple):
    why: str


class _Place(NamedTuple):
    """Index i of dimension `dim` belongs to row `i // run % count`."""

    dim: int
    run: int
    are_numbers: bool = False
    selection: Optional[int] = None


class TorchProof:
    """`call(*batch)` in pieces of these sizes. The tensors that are as long as the batch hold its rows."""

    def __init__(
        self,
        model: Any,
        call: Callable[..., Any],
        batch: Any,
        sizes: Sequence[int],
        is_training: bool = False,
        allow_batch_norm: bool = False,
    ) -> None:
        self._sizes, self._count = sizes, sum(sizes)
        self._is_training, self._allow_batch_norm = is_training, allow_batch_norm
        # A loss may compute on its whole images, which is slow on the host. An evaluation has only ids and masks.
        weight = next(iter(getattr(model, "parameters", list)()), None) if is_training else None
        device = torch.device("cpu") if weight is None else weight.device
        whole = record(call, self._first_rows(batch, self._count), model, device)
        self.answers, self._keeps_tensors = whole.answers, whole.keeps_tensors
        # A single row would hide which dimension is the rows'.
        for size in sorted(set(sizes) - {1}) or [3 if self._count == 2 else 2]:
            self._size = size
            self._compare(whole, record(call, self._first_rows(batch, size), model, device, whole.answers))

    def as_the_whole(self) -> Any:
        """The context in which a piece must run."""
        return Answering(self.answers) if self.answers else ExitStack()

    def require_rows(self) -> None:
        """Each output has one row for each row of the input, and needs no other."""
        found = [self._kind(*pair) if isinstance(pair[0], Seen) else pair[0] for pair in self._outputs]
        for kind in found:
            if isinstance(kind, (_Mixed, _Total)) and kind.why:
                raise NotPerRowError(kind.why)
        outputs = [(kind, seen) for kind, (seen, _) in zip(found, self._outputs) if seen is not None]
        if not outputs or any(kind != _Place(0, 1) or seen.shape[0] != self._count for kind, seen in outputs):
            raise NotPerRowError("not every output has one row for each row of the input")
        if self._keeps_tensors:
            raise NotPerRowError("it keeps a tensor outside its output, which would then hold only a piece")

    def shares(self) -> Shares:
        """The whole batch's loss is the sum of the pieces' losses, each times its share."""
        is_one_tensor = len(self._outputs) == 1 and isinstance(self._outputs[0][0], Seen)
        kind = self._kind(*self._outputs[0]) if is_one_tensor else _Mixed("the loss is not one tensor")
        if kind is None:
            return mean_shares(self._sizes)
        if not isinstance(kind, _Total) or kind.shares is None:
            raise NotPerRowError(getattr(kind, "why", "the loss is not one number"))
        return kind.shares

    def _first_rows(self, batch: Any, size: int) -> Any:
        def cut(leaf: Any) -> Any:
            if length_of(leaf) != self._count:
                return leaf
            if not torch.is_tensor(leaf):
                raise NotPerRowError(f"the batch holds a {type(leaf).__name__}, which is not a tensor")
            # Only a loss divides by a mask's values. Meta tensors also decide alike on any device.
            leaf = without_values(leaf) if leaf.is_floating_point() and not self._is_training else leaf
            rows = (leaf if size <= self._count else torch.cat([leaf, leaf]))[:size].contiguous()
            return rows.clone() if rows.storage_offset() else rows

        return map_leaves(cut, batch)

    def _compare(self, whole: Record, piece: Record) -> None:
        if [step.name for step in whole.steps] != [step.name for step in piece.steps]:
            raise NotPerRowError("it runs other operations on fewer rows")
        self._labels: Dict[int, Any] = {}
        self._selections: List[Tuple[Any, _Place]] = []
        for seen, twin in zip(whole.inputs, piece.inputs):
            if seen.shape != twin.shape:
                self._labels[seen.storage] = _Rows(seen.stride[0])
        self._given = set(self._labels)
        for step, twin_step in zip(whole.steps, piece.steps):
            self._follow(step, twin_step)
        self._outputs = list(zip(leaves_of(whole.output), leaves_of(piece.output)))

    def _grown_dim(self, seen: Seen, twin: Seen) -> Optional[int]:
        """The one dimension that is in proportion to the number of rows."""
        dims = [dim for dim, (a, b) in enumerate(zip(seen.shape, twin.shape)) if a != b]
        if len(dims) != 1 or len(seen.shape) != len(twin.shape) or seen.shape[dims[0]] % self._count:
            return None
        return dims[0] if seen.shape[dims[0]] * self._size == twin.shape[dims[0]] * self._count else None

    def _kind(self, seen: Seen, twin: Seen) -> Any:
        """None for a tensor that is the same whatever the rows."""
        label, dim = self._labels.get(seen.storage), self._grown_dim(seen, twin)
        if isinstance(label, _Mixed):
            return label
        if not isinstance(label, _Rows):
            if (seen.shape, seen.offset) == (twin.shape, twin.offset):
                return label
            if label is None and dim is not None and not seen.stride[dim] and seen.offset == twin.offset:
                return _Place(dim, seen.shape[dim] // self._count)
            return _Mixed(getattr(label, "why", "") or "a row's result depends on its place in the batch")
        if dim is not None and seen.stride[dim] and label.stride % seen.stride[dim] == 0:
            run, period = label.stride // seen.stride[dim], label.stride * self._count
            inner = [(size - 1) * stride for size, stride in zip(seen.shape, seen.stride) if stride % period]
            reach = seen.offset % period + sum(inner) + (run - seen.shape[dim]) * seen.stride[dim]
            if seen.shape[dim] % (run * self._count) == 0 and reach < label.stride:
                return _Place(dim, run, label.are_numbers, label.selection)
        return _Mixed("it slices or reshapes across the rows")

    def _follow(self, step: Step, twin: Step) -> None:
        if step.is_view:
            sizes = (*_SIZE_ARGUMENTS, "end")
            if step.name != "as_strided" and set(_changed_numbers(step, twin)) - set(sizes):
                self._labels[step.outputs[0].storage] = _Mixed(f"{step.name} is given the number of rows")
            return
        operands = [
            (name, seen, self._kind(seen, other))
            for name, given in step.arguments.items()
            for seen, other in zip(leaves_of(given), leaves_of(twin.arguments[name]))
            if isinstance(seen, Seen) and step.name not in IGNORES_VALUES
        ]
        if step.operator is None:
            if operands[0][2] is not None:
                raise NotPerRowError("its Python code reads the batch's values, with .item(), .numpy() or the like")
            return
        if step.name.startswith("kept "):
            is_counter = self._allow_batch_norm and not step.outputs[0].dtype.is_floating_point
            if not is_counter and step.outputs[0].storage not in self._given:
                raise NotPerRowError("it changes a buffer, or another tensor that outlives the call")
            step = step._replace(name=step.name[len("kept ") :])
        if step.is_random and not self._is_training:
            raise NotPerRowError("it draws random numbers")
        for output, other in zip(step.outputs, twin.outputs):
            try:
                label = self._label(step, twin, operands, output, other)
            except NotPerRowError as error:
                label = _Mixed(str(error))
            if step.is_in_place and not _may_overwrite(self._labels.get(output.storage), label, output):
                label = _Mixed(getattr(label, "why", "") or f"{step.name} writes across the rows")
            self._labels[output.storage] = label

    def _label(self, step: Step, twin: Step, operands: List[Any], output: Seen, other: Seen) -> Any:
        kinds = [kind for _, _, kind in operands if kind is not None]
        for kind in kinds:
            if isinstance(kind, _Mixed):
                return kind
        places = [kind for kind in kinds if isinstance(kind, _Place)]
        if kinds and not places:
            return self._from_totals(step, twin, operands)
        dim = self._grown_dim(output, other)
        if step.name == "arange" and output.shape == (self._count,) and dim == 0 and not step.arguments.get("start"):
            return _Rows(1, are_numbers=True)
        if len(places) < len(kinds):
            raise NotPerRowError(f"at {step.name}, a row's output depends on the other rows")
        if set(_changed_numbers(step, twin)) - set(_SIZE_ARGUMENTS):
            raise NotPerRowError(f"at {step.name}, a row's output depends on the number of rows")
        if not places:
            if dim is not None and (step.name in FILLS or step.name in DRAWS_EACH):
                like = self._kind(step.arguments["self"], twin.arguments["self"]) if "_like" in step.name else None
                if isinstance(like, _Place):
                    return _Rows(output.stride[dim] * like.run, selection=like.selection)
                if not self._selections:  # else the size may be a selection's, which the recording does not know
                    return _Rows(output.stride[dim] * output.shape[dim] // self._count)
            if output.shape != other.shape or step.is_random:
                raise NotPerRowError(f"{step.name} gives a row another value in another batch")
            return None
        if len({(place.run, place.selection) for place in places}) > 1:
            raise NotPerRowError(f"{step.name} pairs a row with other rows")
        if step.name == SELECTION:
            return self._selected(operands, output)
        if output.shape == other.shape:
            return self._reduced(step, operands, output)
        if step.name in ("index", "_unsafe_index"):
            is_kept = _indexes_each_row(step, operands)
        else:
            rows = {name: kind.dim for name, _, kind in operands if kind}
            is_kept = dim is not None and keeps_rows(step, rows, dim, self._allow_batch_norm)
            if any(place.are_numbers for place in places):
                raise NotPerRowError(f"at {step.name}, a row's output depends on its place in the batch")
        if dim is None or not is_kept:
            if "batch_norm" in step.name and step.arguments.get("training"):
                raise NotPerRowError(BATCH_NORM.format(step.name))
            raise NotPerRowError(f"at {step.name}, a row's output depends on the other rows, or is not known not to")
        return _Rows(output.stride[dim] * places[0].run, selection=places[0].selection)

    def _selected(self, operands: List[Any], output: Seen) -> _Rows:
        (_, _, place), (_, mask, mask_place) = operands
        if place != mask_place or place.are_numbers or place.selection is not None:
            raise NotPerRowError(f"{SELECTION} does not follow the rows")
        same = (number for number, (known, _) in enumerate(self._selections) if torch.equal(known, mask.value))
        number = next(same, len(self._selections))
        self._selections.append((mask.value, place))
        return _Rows(output.stride[0] * place.run, selection=number)

    def _reduced(self, step: Step, operands: List[Any], output: Seen) -> _Total:
        """The rows end here."""
        given, (_, source, place) = step.arguments, operands[0]
        why = f"at {step.name}, a result depends on the other rows, and is no sum or mean of them"
        is_loss = step.name in MEAN_LOSSES or (step.name in CLASS_LOSSES and output is step.outputs[0])
        if any(kind and kind.are_numbers for _, _, kind in operands):
            return _Total(None, why=why)
        selection = next(kind.selection for _, _, kind in operands if kind)
        if step.name == "sum" or (is_loss and given["reduction"] == _SUM):
            is_known = step.name == "sum" and source.value is not None and output.value is not None
            values = self._sums(source.value, place) if is_known and selection is None else None
            return _Total([1.0] * len(self._sizes), values and [value.to(output.dtype) for value in values])
        if step.name == "mean" or (is_loss and step.name in MEAN_LOSSES):
            counts = self._sizes if selection is None else self._sums(*self._selections[selection])
            return _Total(mean_shares([float(count) for count in counts]))
        if is_loss and given["reduction"] == _MEAN and given["target"].value is not None:
            labels, weight = given["target"].value, given["weight"]
            counted = labels != given["ignore_index"]
            if selection is not None:
                counted = counted.reshape(len(counted), -1) & self._selections[selection][0][:, None]
                counted = counted.reshape(labels.shape)
            if weight is None or weight.value is not None:
                amounts = counted if weight is None else weight.value.to(labels.device)[labels * counted] * counted
                return _Total(mean_shares([float(part) for part in self._sums(amounts, operands[1][2])]))
        return _Total(None, why=why)

    def _sums(self, tensor: Any, place: _Place) -> List[Any]:
        by_row = tensor.movedim(place.dim, 0).reshape(-1, self._count, place.run * _others(tensor, place.dim))
        return [part.cpu().double().sum() for part in by_row.sum((0, 2)).split(list(self._sizes))]

    def _from_totals(self, step: Step, twin: Step, operands: List[Any]) -> _Total:
        changed = _changed_numbers(step, twin)
        values = None if changed else _values_in_pieces(step, operands, len(self._sizes))
        try:
            return _Total(self._shares_after(step, twin, operands, changed), values)
        except NotPerRowError as error:
            return _Total(None, values, str(error))

    def _shares_after(self, step: Step, twin: Step, operands: List[Any], changed: List[str]) -> Shares:
        kinds = [kind for _, _, kind in operands]
        other: Any = step.arguments.get("other")
        totals = [kind for kind in kinds if kind is not None]
        is_division = step.name == "div" and kinds[0] is not None and not step.arguments.get("rounding_mode")
        is_ratio = is_division and len(totals) == 2 and totals[1].values is not None and other.value is not None
        for total in totals[: 1 if is_ratio else None]:
            if total.shares is None:
                raise NotPerRowError(total.why)
        shares: Shares = totals[0].shares
        if is_ratio:
            return divided_shares(shares, [float(value) for value in totals[1].values], float(other.value))
        if (is_division or step.name == "mul") and len(totals) == 1:
            if not changed:
                return shares
            growth = (other / twin.arguments["other"]) ** (1 if is_division else -1)
            # After a selection, the recorded sizes are not the real ones.
            if math.isclose(growth, self._count / self._size) and not self._selections:
                return divided_shares(shares, self._sizes, self._count)
        elif step.name in _LINEAR and not changed and step.outputs[0].dtype.is_floating_point:
            terms = [
                kind and kind.shares for _, seen, kind in operands if kind or seen.value is None or seen.value != 0
            ]
            return added_shares(terms + ([None] if isinstance(other, (int, float)) and other else []))
        raise NotPerRowError(f"at {step.name}, the loss stops being a sum or a mean over rows")


def _may_overwrite(before: Any, after: Any, written: Seen) -> bool:
    """A write may cover only a part of the storage, whose label must hold for the rest too."""
    if isinstance(after, _Total):
        return not isinstance(before, (_Rows, _Mixed)) and written.is_alone
    return not isinstance(before, _Total) and bool(before == after)


def _others(tensor: Any, dim: int) -> int:
    return int(tensor.numel() // tensor.shape[dim])


def _changed_numbers(step: Step, twin: Step) -> List[str]:
    def numbers(given: Any) -> List[str]:
        return [repr(leaf) for leaf in leaves_of(given) if not isinstance(leaf, Seen)]

    changed = [name for name, given in step.arguments.items() if numbers(given) != numbers(twin.arguments[name])]
    if step.name == "lift_fresh" and repr(step.outputs[0].value.tolist()) != repr(twin.outputs[0].value.tolist()):
        changed.append("self")  # as in torch.tensor(len(x))
    return changed


def _indexes_each_row(step: Step, operands: List[Any]) -> bool:
    """As `scores[arange(len(x)), labels]` does, and `table[labels]`, and `x[:, columns]`."""
    source, indices = operands[0][2], step.arguments["indices"]
    if any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in indices):
        return False
    kinds = iter(kind for _, _, kind in operands[1:])
    by_dim = {dim: next(kinds) for dim, index in enumerate(indices) if index is not None}
    numbered = [dim for dim, kind in by_dim.items() if kind and kind.are_numbers]
    if source is None:
        return not numbered
    return not source.are_numbers and numbered == ([source.dim] if source.dim in by_dim else [])


def _values_in_pieces(step: Step, operands: List[Any], count: int) -> Optional[List[Any]]:
    """What each piece would compute here from its labels and masks, as at `mask.sum().clamp(min=1)`."""
    if step.outputs[0].value is None or any(seen.value is None or (k and not k.values) for _, seen, k in operands):
        return None
    values = {id(seen): kind.values if kind else [seen.value.cpu()] * count for _, seen, kind in operands}

    def in_piece(number: int) -> Any:
        def value(leaf: Any) -> Any:
            return values[id(leaf)][number].clone() if isinstance(leaf, Seen) else leaf

        given = {name: item for name, item in map_leaves(value, step.arguments).items() if name != "device"}
        positional: Tuple[Any, ...] = (given.pop("self"),) if "self" in given else ()
        return leaves_of(step.operator(*positional, **given))[0]

    return [in_piece(number) for number in range(count)]
