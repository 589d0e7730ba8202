"""Lightning. Its epochs and batches are loops like the user's own, with its schedule and counters."""

import functools
import itertools
import math
from typing import Any, Dict, Hashable, List, Optional

from ...core import sites
from ...dry.loops import LibraryLoop
from ...dry.session import DryRun
from . import compat

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
# Lightning's own callbacks that change the training from some epoch on, and the attribute that says which.
_MILESTONES = ("unfreeze_backbone_at_epoch", "scheduling", "swa_start", "swa_end")
_NOT_FORESEEN = ("LambdaCallback", "ModelPruning")


def _turns(count: float) -> Any:
    return itertools.count() if math.isinf(count) else range(max(int(count), 0))


def _milestones(callbacks: List[Any]) -> Optional[List[int]]:
    """None if a library's callback may do anything in any epoch. The user's own are rehearsed."""
    found: List[int] = []
    for callback in callbacks:
        for kind in type(callback).__mro__[:-1]:
            is_known = kind.__module__.startswith(_PACKAGES) or sites.is_users_class(kind)
            if kind.__name__ in _NOT_FORESEEN or (not is_known and any(name.startswith("on_") for name in vars(kind))):
                return None
        for name in _MILESTONES:
            value = getattr(callback, name, ())
            found += [value] if isinstance(value, int) else value if isinstance(value, dict) else ()
    return found


class _Fitting:
    def __init__(self, run: DryRun, trainer: Any) -> None:
        self._loops, self._trainer = run.loops, trainer
        epochs = math.inf if trainer.max_epochs in (None, -1) else trainer.max_epochs - trainer.current_epoch
        if not math.isinf(self._batches_left) and not math.isinf(trainer.num_training_batches):
            epochs = min(epochs, math.ceil(self._batches_left / max(trainer.num_training_batches, 1)))
        schedule = functools.partial(self._epoch_schedule, trainer.current_epoch, _milestones(trainer.callbacks))
        self._epochs = LibraryLoop(run.loops, "Lightning's epochs", _turns(epochs), schedule)
        self._batches: Optional[LibraryLoop] = None

    @property
    def _updates(self) -> int:
        """How far `global_step` moves with each step."""
        return 1 if self._trainer.lightning_module.automatic_optimization else max(len(self._trainer.optimizers), 1)

    @property
    def _batches_left(self) -> float:
        trainer = self._trainer
        if trainer.max_steps in (None, -1):
            return math.inf
        return math.ceil((trainer.max_steps - trainer.global_step) / self._updates) * trainer.accumulate_grad_batches  # type: ignore[no-any-return]

    def _validates_in(self, epoch: int) -> bool:
        every = self._trainer.check_val_every_n_epoch
        return bool(self._trainer.enable_validation and (every is None or (epoch + 1) % every == 0))

    def _epoch_schedule(self, first: int, milestones: Optional[List[int]], turn: int, passes: int) -> Hashable:
        epoch = first + turn
        stage = epoch if milestones is None else tuple((epoch > at) - (epoch < at) for at in milestones)
        return self._validates_in(epoch), stage

    def _batch_schedule(self) -> Any:
        trainer = self._trainer
        epoch, count, every = trainer.current_epoch, trainer.num_training_batches, trainer.val_check_batch
        first, first_of_all = compat.lightning_batches(trainer)
        accumulated, spans_epochs = trainer.accumulate_grad_batches, trainer.check_val_every_n_epoch is None
        validates_in = functools.lru_cache(maxsize=1)(self._validates_in)

        def schedule(turn: int, passes: int) -> Hashable:
            done = first + turn + 1
            counted = first_of_all + (passes and passes * count) + turn + 1 if spans_epochs else done
            is_due = bool(every) and counted % every == 0 and validates_in(epoch + passes)
            return done % accumulated == 0 or done == count, is_due

        return schedule

    def begin_epoch(self) -> None:
        trainer, self._batches = self._trainer, None
        skipped = self._epochs.advance()
        if skipped is None:
            trainer.should_stop, trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = True, 0, None
        elif skipped:
            count = 0 if math.isinf(trainer.num_training_batches) else trainer.num_training_batches
            steps = math.ceil(count / trainer.accumulate_grad_batches) * self._updates
            compat.advance_lightning(trainer, epochs=skipped, batches=skipped * count, steps=skipped * steps)

    def begin_batch(self, fetcher: Any) -> None:
        trainer, done = self._trainer, compat.lightning_batches(self._trainer)[0]
        if self._batches is None:
            count = min(trainer.num_training_batches - done, self._batches_left)
            self._batches = LibraryLoop(self._loops, "Lightning's batches", _turns(count), self._batch_schedule())
        skipped = self._batches.advance()
        if skipped is None:
            fetcher.length = fetcher.fetched + 1  # so that this batch is the last
        elif skipped:
            steps = (done + skipped) // trainer.accumulate_grad_batches - done // trainer.accumulate_grad_batches
            compat.advance_lightning(trainer, epochs=0, batches=skipped, steps=steps * self._updates)
            fetcher.fetched += skipped

    def end_batches(self) -> None:
        self._batches = None


def attach(run: DryRun) -> None:
    for package in _PACKAGES:
        run.hooks.after_import(package, "Lightning", functools.partial(_follow, run))


def _follow(run: DryRun, package: Any) -> None:
    fittings: Dict[int, _Fitting] = {}
    epochs, batches = compat.lightning_loops(package)

    def begin(result: Any, loop: Any) -> None:
        run.facts["dialect"] = "lightning"
        fittings[id(loop.trainer)] = _Fitting(run, loop.trainer)

    def wrap(owner: Any, name: str, method: Any) -> None:
        def before(loop: Any, *arguments: Any) -> None:
            method(fittings[id(loop.trainer)], *arguments)

        run.hooks.wrap(owner, name, "Lightning", before=before)

    run.hooks.wrap(epochs, "on_run_start", "Lightning", after=begin)
    wrap(epochs, "on_advance_start", _Fitting.begin_epoch)
    wrap(batches, "advance", _Fitting.begin_batch)
    wrap(epochs, "on_advance_end", _Fitting.end_batches)
    run.hooks.wrap(epochs, "on_run_end", "Lightning", before=lambda loop: fittings.pop(id(loop.trainer), None))
    compat.never_stop_lightning_early(package)
