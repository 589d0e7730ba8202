"""Follows a batch's rows through the recorded operations of a PyTorch step, from the model's input to the loss.

Views are no operations, so it is memory that is labelled, and each view of it is read against that label.
"""

import re
from dataclasses import dataclass, replace
from enum import Enum, Flag, auto
from math import prod
from typing import NamedTuple

from oomph.model.operations import Call, Context, Landmark, Operand, Operations, Source, Step
from oomph.model.usage import Reduction
from oomph.sources.dry_run import row_rules
from oomph.sources.dry_run.row_rules import Fate, fate_of, kind_of

BATCH_NORM = "batch norm"
PAIRS = "a product over pairs of rows"
NOT_LINEAR = "a loss that is no sum or mean over rows"
COUNTED = "a loss that is divided by a count, or by the weights, of the batch's own labels"
STATISTIC = "a statistic of the whole batch"
SHUFFLED = "rows that are combined with other rows"
_DEFAULT_IGNORED = -100
_KEEPS_TOTALS = ("neg", "clone", "_to_copy", "copy", "sum", "mean", "add", "sub", "rsub", "stack", "cat")
_REORDERS = ("index", "index_select", "roll", "flip")
_BY_A_SIZE = re.compile(r"[/*]=?\s*(?:float)?\(?\s*(?:len\(|[\w.\[\]]+\.(?:size\(|shape\b|numel\())|batchmean")


class Kind(Enum):
    FREE = auto()  # not known to hold the rows
    ROWS = auto()
    PICKED = auto()  # one entry for each token that a mask chose, so that each belongs to some one row
    TOTAL = auto()  # a sum or a mean over the rows
    LOST = auto()  # the rows were mixed, or could not be followed


class Origin(Flag):
    NONE = 0
    WEIGHTS = auto()
    DATA = auto()
    PLACES = auto()  # as from arange(len(x))
    TILED = auto()  # repeated, once for each row
    POOLED = auto()  # data, reduced or reordered over what may be the rows
    SCALED = auto()  # rows, scaled by what may be their number
    SUMMED = auto()  # pooled by a sum or a mean
    ALL_LABELS = auto()  # a mask that leaves none out, or its count
    COUNT = auto()  # the stack's own, of the whole update


@dataclass(frozen=True)
class Label:
    """For rows, the element at an offset belongs to row `(offset - start) // stride % count`.

    For what was picked, `stride` is the number of entries.
    """

    kind: Kind = Kind.FREE
    origin: Origin = Origin.NONE
    stride: int = 0
    start: int = 0
    reduction: Reduction | None = None
    couplings: frozenset[str] = frozenset()
    is_doubtful: bool = False  # something on the way could not be followed

    def lost(self, coupling: str | None = None) -> "Label":
        if coupling is None:
            return replace(self, kind=Kind.LOST, reduction=None, is_doubtful=True)
        return replace(self, kind=Kind.LOST, reduction=None, couplings=self.couplings | {coupling})


class Place(NamedTuple):
    """Index i of this axis belongs to row `i // run % count`."""

    axis: int
    run: int


class _Input(NamedTuple):
    position: int
    operand: Operand
    label: Label
    place: Place | None


class Rows:
    """What becomes of the rows, if they lie along this axis of the model's input."""

    def __init__(self, operations: Operations, step: Step, axis: int, ignores_labels: bool | None) -> None:
        self.axis, self.count = axis, main_input(step).shape[axis]
        self._main = main_input(step).shape
        self.is_mixed_by_the_model = False  # so this is probably not the batch's axis
        self.losses: list[Label] = []
        self.variables: dict[str, tuple[Reduction | None, int | None]] = {}  # each one's reduction, or axis of rows
        self._operations, self._step, self._ignores_labels = operations, step, ignores_labels
        self._labels: dict[tuple[int | None, int], Label] = {}
        self._reads_a_statistic = self._has_count = False
        done = 0
        for landmark in step.landmarks:
            self._follow(done, landmark.after)
            self._note(landmark)
            done = landmark.after
        if not self.losses:
            self._follow(done, len(step.operations))

    def _follow(self, start: int, end: int) -> None:
        for index in range(start, end):
            operation = self._step.operations[index]
            call, context = self._operations.calls[operation.call], self._operations.contexts[operation.context]
            if context.phase == "optimizer":
                continue
            if call.kind in row_rules.ALIASES:
                self._labels[index, 0] = self._label_of(operation.sources[0])
                continue
            inputs = [self._read(place, call.inputs[place], source) for place, source in enumerate(operation.sources)]
            label, place = self._result(call, context, inputs)
            was_lost = any(self._label_of(source).kind is Kind.LOST for source in operation.sources)
            is_newly_mixed = label.kind is Kind.LOST and not was_lost
            if is_newly_mixed and not label.is_doubtful and context.module and context.phase != "backward":
                self.is_mixed_by_the_model = self.is_mixed_by_the_model or self._is_the_models_own(call)
            for position, result in enumerate(call.results):
                self._labels[index, position] = self._written(call, inputs, label, place, position, result)

    @staticmethod
    def _is_the_models_own(call: Call) -> bool:
        """A check, such as whether a mask is all ones, is no part of the model's result."""
        return kind_of(call) not in ("all", "any", "max", "min", "aminmax", "_local_scalar_dense")

    def _note(self, landmark: Landmark) -> None:
        key, shape = (landmark.source.producer, landmark.source.position), landmark.operand.shape
        given = self._read(0, landmark.operand, landmark.source)
        label = given.label
        if landmark.kind == "count":
            self._labels[key], self._has_count = Label(origin=Origin.COUNT), True
        elif landmark.kind == "variable":
            is_in_order = given.place is not None and shape[given.place.axis] == given.place.run * self.count
            self.variables[landmark.name] = (label.reduction, given.place.axis if given.place and is_in_order else None)
        elif landmark.kind == "loss":
            if label.kind is not Kind.TOTAL and label.kind is not Kind.LOST:
                label = label.lost()
            if label.couplings - {BATCH_NORM}:
                label = replace(label, reduction=None)
            self.losses.append(replace(label, is_doubtful=label.is_doubtful or self._reads_a_statistic))
        elif label.kind is Kind.FREE and (axis := self._axis_of_rows(shape)) is not None and landmark.operand.strides:
            stride = landmark.operand.strides[axis]
            couplings = frozenset([SHUFFLED]) if Origin.POOLED in label.origin else frozenset()
            if stride:
                self._labels[key] = Label(Kind.ROWS, Origin.DATA, stride, landmark.source.offset, None, couplings)

    def _axis_of_rows(self, shape: tuple[int, ...]) -> int | None:
        """For one of a model's inputs. A square one beside the main input is a mask over its sequence."""
        axis = self.axis if len(shape) > 1 else 0
        is_mask = shape == (self.count, self.count) and shape != self._main
        return axis if len(shape) > axis and shape[axis] == self.count and not is_mask else None

    def _label_of(self, source: Source) -> Label:
        label = self._labels.get((source.producer, source.position))
        if label is None and source.producer is None:
            is_weight = self._step.given[source.position].role == "parameters"
            label = Label(origin=Origin.WEIGHTS if is_weight else Origin.DATA)
        return label or Label().lost()

    def _read(self, position: int, operand: Operand, source: Source) -> _Input:
        label = self._label_of(source)
        if label.kind is Kind.ROWS:
            place = self._place_in(operand, source.offset - label.start, label.stride)
            return _Input(position, operand, label if place else label.lost(SHUFFLED), place)
        if label.kind is Kind.FREE and any(
            size > 1 and not stride for size, stride in zip(operand.shape, operand.strides or (), strict=False)
        ):
            label = replace(label, origin=label.origin | Origin.TILED)
        return _Input(position, operand, label, None)

    def _place_in(self, view: Operand, offset: int, row_stride: int) -> Place | None:
        """None if the view cuts across the rows, or leaves some out."""
        period, axes = row_stride * self.count, list(zip(view.shape, view.strides or (), strict=False))
        within = offset % period + sum((size - 1) * stride for size, stride in axes if stride % period)
        for axis, (size, stride) in enumerate(axes):
            if stride and row_stride % stride == 0:
                run = row_stride // stride
                if size % (run * self.count) == 0 and within + (run - size) * stride < row_stride:
                    return Place(axis, run)
        return None

    def _written(
        self, call: Call, inputs: list[_Input], label: Label, place: Place | None, position: int, result: Operand
    ) -> Label:
        if place is None:
            return label
        axis = len(result.shape) - 2 if position and call.kind in row_rules.RECURRENT else place.axis
        if not result.strides or result.shape[axis : axis + 1] != call.results[0].shape[place.axis :][:1]:
            is_running_mean = row_rules.is_batch_norm(call)
            return Label(origin=Origin.WEIGHTS) if is_running_mean else label.lost()
        stride = result.strides[axis] * place.run
        is_in_place = call.kind != kind_of(call) and inputs[0].label.kind is Kind.ROWS
        return replace(label, stride=stride, start=inputs[0].label.start if is_in_place else 0)

    def _result(self, call: Call, context: Context, inputs: list[_Input]) -> tuple[Label, Place | None]:
        kind = kind_of(call)
        if kind in row_rules.IGNORES_VALUES:
            place = inputs[0].place if kind.endswith("_like") else None
            return Label(Kind.ROWS if place else Kind.FREE), place
        if kind == "_local_scalar_dense":
            self._note_read(call, inputs[0].label)
        if self._finds_no_ignored_label(call):
            return Label(origin=Origin.ALL_LABELS), None
        origin = Origin.NONE
        for given in inputs:
            origin |= given.label.origin
        couplings = frozenset().union(*(given.label.couplings for given in inputs))
        label = Label(origin=origin, couplings=couplings, is_doubtful=any(given.label.is_doubtful for given in inputs))
        kinds = {given.label.kind for given in inputs}
        if Kind.LOST in kinds or not call.results:
            return replace(label, kind=Kind.LOST), None
        if Kind.PICKED in kinds:
            return self._from_picked(call, inputs, label)
        if self._picks_by_a_mask(call, inputs):
            return replace(label, kind=Kind.PICKED, stride=call.results[0].shape[0]), None
        if Kind.ROWS in kinds:
            return self._from_rows(call, context, inputs, label)
        if Kind.TOTAL in kinds:
            return self._from_totals(call, context, inputs, label), None
        return replace(label, origin=origin | self._new_origin(call, inputs)), None

    def _picks_by_a_mask(self, call: Call, inputs: list[_Input]) -> bool:
        """As `hidden[labels != -100]` does. With no trainer's count, the loss may be divided by how many there are."""
        if not self._has_count or call.kind != "index" or len(inputs) != 2 or row_rules.indexed_axes(call) != (0,):
            return False
        return inputs[1].operand.dtype == "bool" and inputs[0].place == inputs[1].place == Place(0, 1)

    def _from_picked(self, call: Call, inputs: list[_Input], label: Label) -> tuple[Label, Place | None]:
        """They stay apart through a last layer and a loss, until the mask puts them back or they are added up."""
        kind, first = kind_of(call), inputs[0]
        count = next(given.label.stride for given in inputs if given.label.kind is Kind.PICKED)
        if kind == "masked_scatter" and inputs[1].place == Place(0, 1) and first.label.kind is Kind.FREE:
            return replace(label, kind=Kind.ROWS), inputs[1].place
        picked = [given for given in inputs if given.label.kind is not Kind.FREE]
        others = [given.label.origin for given in inputs if given.label.kind is Kind.FREE]
        if any(given.label.kind is not Kind.PICKED for given in picked) or set(others) - {Origin.NONE, Origin.WEIGHTS}:
            return label.lost(), None
        is_whole = all(given.operand.shape[:1] == (count,) for given in picked)
        if kind == "sum" and is_whole and not call.results[0].shape:
            return replace(label, kind=Kind.TOTAL, reduction="sum"), None
        is_a_layer = kind == "mm" and inputs[1].label.origin == Origin.WEIGHTS and inputs[1].label.kind is Kind.FREE
        is_by_entry = (call.is_pointwise and is_whole) or kind in ("clone", "_to_copy")
        if is_a_layer or is_by_entry or row_rules.is_token_kernel(call):
            return replace(label, kind=Kind.PICKED, stride=count), None
        return label.lost(), None

    def _finds_no_ignored_label(self, call: Call) -> bool:
        """Label smoothing counts the labels that are not ignored, which is all of them in most jobs."""
        if call.kind not in ("eq", "ne") or call.settings.get("other") != _DEFAULT_IGNORED:
            return False
        return not self._may_ignore(prod(call.inputs[0].shape))

    def _may_ignore(self, labels: int) -> bool:
        """Padding is for tokens and pixels, so a job with one label a row is taken to have none unless it is seen."""
        return bool(self._ignores_labels) or (self._ignores_labels is None and labels > self.count)

    def _note_read(self, call: Call, label: Label) -> None:
        """Python may go on to divide by a count that it has read, where nothing is recorded."""
        # The least and the greatest label are read as a check, as by one_hot.
        is_pooled = Origin.SUMMED in label.origin or (Origin.POOLED in label.origin and "float" in call.inputs[0].dtype)
        is_of_the_batch = label.kind is Kind.TOTAL or is_pooled
        is_count = is_of_the_batch and Origin.WEIGHTS not in label.origin and call.inputs[0].dtype != "bool"
        is_in_the_pass = any(found.kind is Kind.ROWS for found in self._labels.values()) if is_count else False
        self._reads_a_statistic = self._reads_a_statistic or (is_in_the_pass and not self._has_count)

    def _new_origin(self, call: Call, inputs: list[_Input]) -> Origin:
        kind = kind_of(call)
        if kind in ("arange", "eye", "linspace", "randperm"):
            return Origin.PLACES
        if kind == "repeat":
            return Origin.TILED
        if not inputs:
            return Origin.DATA if kind in row_rules.DRAWS else Origin.NONE
        first = inputs[0]
        is_data = Origin.DATA in first.label.origin and Origin.WEIGHTS not in first.label.origin
        if not is_data or not first.operand.shape or first.operand.shape[0] % self.count:
            return Origin.NONE
        fate = fate_of(call, 0, 0)
        if fate in (Fate.SUMMED, Fate.AVERAGED):
            return Origin.POOLED | Origin.SUMMED
        is_picked = kind in _REORDERS and first.operand.shape[0] != self.count  # a batch, from a data set
        return Origin.POOLED if fate is Fate.MIXED and not is_picked and kind != "embedding" else Origin.NONE

    def _from_rows(
        self, call: Call, context: Context, inputs: list[_Input], label: Label
    ) -> tuple[Label, Place | None]:
        if any(given.label.kind is Kind.TOTAL or Origin.POOLED in given.label.origin for given in inputs):
            return label.lost(STATISTIC), None
        places = [(self._fate(call, inputs, given), given.place.run) for given in inputs if given.place]
        fates = {fate for fate, _ in places}
        if Fate.UNKNOWN in fates:
            return label.lost(), None
        if Fate.MIXED in fates or len(set(places)) > 1:
            return label.lost(PAIRS if len(places) > 1 and "mm" in call.kind else SHUFFLED), None
        fate, run = places[0]
        for given in inputs:
            if given.place is None and (lost := self._lost_beside(call, inputs, given, fate, label)):
                return lost, None
        label = replace(label, origin=label.origin & (Origin.WEIGHTS | Origin.DATA | Origin.SCALED))
        if isinstance(fate, Fate):
            return self._total(call, label, fate), None
        if row_rules.uses_batch_statistics(call) and fate != 1:  # instance norm has the rows among the channels
            label = replace(label, couplings=label.couplings | {BATCH_NORM})
        is_by_a_number = kind_of(call) in ("mul", "div") and len(inputs) == 1 and not context.module
        if is_by_a_number and (self._is_a_size(call) or _BY_A_SIZE.search(_code_of(context))):
            label = replace(label, origin=label.origin | Origin.SCALED)
        return replace(label, kind=Kind.ROWS), Place(fate, run)

    def _lost_beside(
        self, call: Call, inputs: list[_Input], given: _Input, fate: int | Fate, label: Label
    ) -> Label | None:
        """None if the rows survive meeting this input, which is not known to hold them, as labels are not."""
        origin = given.label.origin
        if Origin.TILED in origin:
            return None
        if not self._lies_along(call, given, fate):
            # Such as labels that are broadcast across the rows, or another model's results for the same batch.
            is_data = Origin.DATA in origin and Origin.WEIGHTS not in origin
            return label.lost() if is_data and self.count in given.operand.shape else None
        if Origin.PLACES in origin and Origin.DATA not in origin:
            return None if self._picks_own_rows(call, inputs) else label.lost(SHUFFLED)
        if Origin.WEIGHTS in origin:
            return label.lost(None if Origin.DATA in origin else SHUFFLED)
        return None

    def _fate(self, call: Call, inputs: list[_Input], given: _Input) -> int | Fate:
        assert given.place
        if given.position == 0 and self._picks_own_rows(call, inputs):
            index = inputs[1 + row_rules.indexed_axes(call).index(given.place.axis)]
            return fate_of(call, index.position, index.operand.shape.index(self.count))
        fate = fate_of(call, given.position, given.place.axis)
        is_one_for_each = kind_of(call) == "index" and len(inputs) > 2 and inputs[1].operand.shape == (self.count,)
        return Fate.UNKNOWN if fate is Fate.MIXED and is_one_for_each else fate  # it may be an arange from the host

    def _picks_own_rows(self, call: Call, inputs: list[_Input]) -> bool:
        """As `scores[arange(len(x)), labels]` does."""
        axes, place = row_rules.indexed_axes(call), inputs[0].place
        if kind_of(call) != "index" or place is None or place.axis not in axes or place.run != 1:
            return False
        index = inputs[1 + axes.index(place.axis)]
        producer_is_arange = index.label.origin & ~Origin.TILED == Origin.PLACES
        return producer_is_arange and prod(index.operand.shape) == self.count and self.count in index.operand.shape

    def _lies_along(self, call: Call, given: _Input, fate: int | Fate) -> bool:
        """Whether an input that is not known to hold the rows has its own values for each."""
        if row_rules.is_batch_norm(call):
            return False
        strides = given.operand.strides or (1,) * len(given.operand.shape)
        return any(
            size > 1 and strides[axis] and size % self.count == 0 and fate_of(call, given.position, axis) == fate
            for axis, size in enumerate(given.operand.shape)
        )

    def _total(self, call: Call, label: Label, fate: Fate) -> Label:
        total = replace(label, kind=Kind.TOTAL, reduction="mean" if fate is Fate.AVERAGED else "sum")
        if fate is Fate.SUMMED and Origin.SCALED in label.origin:
            return replace(total, reduction=None)
        if call.kind not in row_rules.CLASS_LOSSES or fate is not Fate.AVERAGED:
            return total
        has_class_weights, ignored = len(call.inputs) > 2, call.settings.get("ignore_index", _DEFAULT_IGNORED)
        if has_class_weights or self._ignores_labels:
            return replace(total, reduction=None, couplings=total.couplings | {COUNTED})
        may_ignore = ignored != _DEFAULT_IGNORED or self._may_ignore(prod(call.inputs[1].shape))
        return total.lost() if may_ignore else total

    def _is_a_size(self, call: Call) -> bool:
        number = call.settings.get("other")
        return type(number) is int and number > 0 and number % self.count == 0

    def _from_totals(self, call: Call, context: Context, inputs: list[_Input], label: Label) -> Label:
        kind, totals = kind_of(call), [given.label for given in inputs if given.label.kind is Kind.TOTAL]
        others = [given.label for given in inputs if given.label.kind is not Kind.TOTAL]
        total = replace(label, kind=Kind.TOTAL, reduction=totals[0].reduction)
        if Origin.WEIGHTS not in label.origin and kind not in _KEEPS_TOTALS:  # a count, such as mask.sum().clamp(min=1)
            return replace(total, reduction=None)
        if kind in _KEEPS_TOTALS:
            # A penalty on the weights would be added once for each piece.
            has_penalty = any(Origin.WEIGHTS in other.origin for other in others)
            agrees = all(other.reduction == total.reduction for other in totals)
            is_known = agrees and (total.reduction == "mean" or not has_penalty)
            return total if is_known else replace(total, reduction=None)
        if kind not in ("mul", "div"):
            return label.lost(NOT_LINEAR)
        if len(inputs) == 1:
            return replace(total, reduction=self._scaled(call, context, total.reduction))
        factor = inputs[1].label if inputs[0].label.kind is Kind.TOTAL else inputs[0].label
        if factor.origin == Origin.ALL_LABELS and kind == "div":
            return replace(total, reduction="mean" if total.reduction == "sum" else None)
        if factor.origin == Origin.COUNT and kind == "div":
            return replace(total, reduction="share" if total.reduction == "sum" else None)
        if Origin.WEIGHTS in factor.origin and (len(totals) > 1 or (kind == "div" and factor is inputs[0].label)):
            return label.lost(NOT_LINEAR)
        if len(totals) > 1 or Origin.POOLED in factor.origin or (kind == "div" and factor.origin == Origin.DATA):
            return replace(total, reduction=None, couplings=total.couplings | {COUNTED})
        return total

    def _scaled(self, call: Call, context: Context, reduction: Reduction | None) -> Reduction | None:
        """By a plain number. Only its line can tell whether that is the batch's own size or a constant."""
        code, number = _code_of(context), call.settings.get("other")
        is_division, by_a_size = kind_of(call) == "div", _BY_A_SIZE.search(code)
        if by_a_size and (number == self.count or (self._is_a_size(call) and "numel" in by_a_size[0])):
            if is_division:
                return "mean" if reduction == "sum" else None
            return "sum" if reduction == "mean" else None
        if is_division and reduction == "sum" and number == self.count and "/" not in code:
            return "mean"  # inside one of PyTorch's own losses
        if number is None:  # a float, which is not recorded
            return None if by_a_size or (reduction == "sum" and "/" in code) else reduction
        # A line without the operator is a call of a trainer, which divides by its number of passes.
        is_accumulation = "accum" in code.lower() or ("/" if is_division else "*") not in code
        return None if self._is_a_size(call) and not (reduction == "mean" and is_accumulation) else reduction


def _code_of(context: Context) -> str:
    return (context.site and context.site.code) or ""


def first_inputs(step: Step) -> list[Landmark]:
    """Of the first model that it calls. A step of training may begin with the end of an evaluation."""
    inputs = [landmark for landmark in step.landmarks if landmark.kind == "input"]
    inputs = [landmark for landmark in inputs if landmark.name != "evaluation"] or inputs
    return [landmark for landmark in inputs if landmark.after == inputs[0].after]


def main_input(step: Step) -> Operand:
    """The first that has more than one axis. Those after it are labels, masks and recurrent states."""
    operands = [landmark.operand for landmark in first_inputs(step)]
    first = next((operand for operand in operands if len(operand.shape) > 1), operands[0])
    if len(first.shape) == 2 and "float" in first.dtype:  # a detector's boxes may come before its images
        return next((operand for operand in operands if len(operand.shape) > 3), first)
    return first
