"""What PyTorch's recorded operations show of a job's batch, its rows and its loss."""

from collections.abc import Iterator
from math import prod

from msgspec.structs import replace

from oomph.model.dry_run import Record
from oomph.model.job import Training
from oomph.model.operations import Call, Context, Step
from oomph.model.usage import Pass, Reduction, Variable
from oomph.sources.dry_run import row_rules
from oomph.sources.dry_run.rows import BATCH_NORM, Rows, first_inputs, main_input

_BUFFERS = "the buffers or counters that each pass updates"


class PyTorchSteps:
    def __init__(self, record: Record) -> None:
        self._record, self._usage = record, record.usage
        fed = [step for step in record.operations.steps if any(mark.kind == "input" for mark in step.landmarks)]
        fed = [step for step in fed if main_input(step).shape]
        fed.sort(key=lambda step: -prod(main_input(step).shape))
        self._trained = _one_of_each_form([step for step in fed if _has_loss(step)])
        self._evaluated = next((step for step in fed if not _has_loss(step)), None)
        self._loader = self._usage.loader_batches.get("training")
        self._rows = self._batch_rows(self._trained[0], self._loader) if self._trained else None

    def complete(self, training: Training) -> Training:
        training = replace(training, evaluation_batch=self._evaluation_batch())
        if not self._trained:
            return training
        calls = [pair for step in self._trained for pair in self._forward_of(step)]
        refused = [context for call, context in calls if call.kind == "binary_cross_entropy"]
        has_batch_norm = any(
            row_rules.uses_batch_statistics(call) and call.inputs[0].shape[0] > 1 for call, _ in calls
        ) or (self._record.has_batch_norm and self._batch() == 1 and any(map(self._is_norm_in_training, calls)))
        coupling, reduction = self._coupling(has_batch_norm)
        return replace(
            training,
            batch=self._batch(),
            batch_axis=self._rows.axis if self._rows else None,
            input_shape=main_input(self._trained[0]).shape,
            has_loader=self._loader is not None,
            has_batch_norm=has_batch_norm,
            row_coupling=coupling,
            loss_reduction=reduction,
            schedule=self._usage.schedule,
            draws_randomly=self._usage.draws_in_python or any(_draws(call) for call, _ in calls),
            full_precision_sites=tuple(dict.fromkeys(c.site for c in refused if c.site and not c.module)),
            refuses_autocast=any(context.module for context in refused),
        )

    def passes(self) -> tuple[Pass, ...]:
        """With what each variable turned out to hold at backward."""
        held = self._rows.variables if self._rows else {}

        def described(name: str, variable: Variable) -> Variable:
            reduction, axis = held.get(name, (None, None))
            return replace(variable, reduction=reduction, row_axis=axis)

        return tuple(
            replace(found, after={name: described(name, variable) for name, variable in found.after.items()})
            for found in self._usage.passes
        )

    @staticmethod
    def _is_norm_in_training(pair: tuple[Call, Context]) -> bool:
        """With one row it looks like instance norm, but for its running mean."""
        return row_rules.uses_batch_statistics(pair[0]) and len(pair[0].inputs) > 3

    def _follow(self, step: Step, axis: int) -> Rows:
        return Rows(self._record.operations, step, axis, self._usage.ignores_labels)

    def _batch_rows(self, step: Step, loader: int | None) -> Rows | None:
        """The batch's axis is one that the model does not mix: a sequence's steps and a graph's nodes are mixed."""
        shape = main_input(step).shape
        axes = range(min(len(shape), 2))
        loaders = [axis for axis in axes if shape[axis] == loader]
        followed = []
        for axis in loaders or axes:
            followed.append(self._follow(step, axis))
            if shape[axis] == 1 or not followed[-1].is_mixed_by_the_model:
                return followed[-1]
        return followed[0] if loaders else None

    def _batch(self) -> int | None:
        return _least(self._rows.count if self._rows else None, self._loader)

    def _evaluation_batch(self) -> int | None:
        if self._evaluated is None:
            return None
        loader = self._usage.loader_batches.get("evaluation")
        shape = main_input(self._evaluated).shape
        if self._rows and len(shape) == len(main_input(self._trained[0]).shape):
            return shape[self._rows.axis]
        rows = self._batch_rows(self._evaluated, loader)
        return rows.count if rows else loader

    def _coupling(self, has_batch_norm: bool) -> tuple[tuple[str, ...] | None, Reduction | None]:
        found = {BATCH_NORM: has_batch_norm, _BUFFERS: self._usage.updates_buffers}
        known = tuple(coupling for coupling, is_there in found.items() if is_there)
        if self._rows is None or self._rows.count == 1:
            return known or None, None
        others = [step for step in self._trained[1:] if len(main_input(step).shape) > self._rows.axis]
        others = [step for step in others if main_input(step).shape[self._rows.axis] > 1]
        losses = [*self._rows.losses, *(loss for step in others for loss in self._follow(step, self._rows.axis).losses)]
        couplings = tuple(sorted({*known, *(coupling for loss in losses for coupling in loss.couplings)}))
        if any(loss.is_doubtful for loss in losses) or not all(step.is_whole for step in self._trained):
            return couplings or None, None
        reductions = {loss.reduction for loss in losses}
        return couplings, reductions.pop() if len(reductions) == 1 else None

    def _forward_of(self, step: Step) -> Iterator[tuple[Call, Context]]:
        """From the first call of a model to the last loss."""
        operations = self._record.operations
        start = first_inputs(step)[0].after
        end = max(mark.after for mark in step.landmarks if mark.kind == "loss")
        for operation in step.operations[start:end]:
            yield operations.calls[operation.call], operations.contexts[operation.context]


def _has_loss(step: Step) -> bool:
    return any(mark.kind == "loss" for mark in step.landmarks)


def _one_of_each_form(steps: list[Step]) -> list[Step]:
    """Steps that differ only in their sizes treat their rows alike. The first of each form is kept."""
    forms: dict[tuple[int, ...], Step] = {}
    for step in steps:
        forms.setdefault(tuple(operation.context for operation in step.operations), step)
    return list(forms.values())


def _least(rows: int | None, loader: int | None) -> int | None:
    """A model may be given several views of each example, or a piece of the loader's batch."""
    return min((count for count in (rows, loader) if count is not None), default=None)


def _draws(call: Call) -> bool:
    return row_rules.kind_of(call) in row_rules.DRAWS or bool(call.settings.get("dropout_p"))
