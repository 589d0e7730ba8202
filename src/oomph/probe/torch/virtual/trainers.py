"""Hugging Face's Trainer. Its epochs and steps are loops like the user's own, with its schedule and counters."""

import functools
import math
from typing import Any, Dict, Hashable, Optional

from ...dry.loops import LibraryLoop
from ...dry.session import DryRun

_SEE_SCORES = ("on_evaluate", "on_log", "on_save", "on_epoch_end")


class _Training:
    def __init__(self, run: DryRun, arguments: Any, state: Any, loader: Any) -> None:
        self._loops, self._arguments, self._state = run.loops, arguments, state
        try:
            self._in_an_epoch = max(math.ceil(len(loader) / arguments.gradient_accumulation_steps), 1)
        except TypeError:  # a stream
            self._in_an_epoch = state.max_steps
        epochs = math.ceil(state.max_steps / self._in_an_epoch) - state.global_step // self._in_an_epoch
        self._epochs = LibraryLoop(run.loops, "the Trainer's epochs", range(epochs))
        self._steps: Optional[LibraryLoop] = None
        self._is_cut_short = False

    def _schedule(self, start: int, turn: int, epochs: int) -> Hashable:
        arguments, state, step = self._arguments, self._state, start + epochs * self._in_an_epoch + turn + 1
        evaluates = arguments.eval_strategy == "steps" and step % state.eval_steps == 0 and step >= arguments.eval_delay
        saves = arguments.save_strategy == "steps" and state.save_steps > 0 and step % state.save_steps == 0
        return evaluates, saves

    def on_epoch_begin(self, control: Any) -> None:
        state = self._state
        state.global_step += (self._epochs.advance() or 0) * self._in_an_epoch
        state.epoch = state.global_step / self._in_an_epoch
        steps = min(self._in_an_epoch - state.global_step % self._in_an_epoch, state.max_steps - state.global_step)
        schedule = functools.partial(self._schedule, state.global_step)
        self._steps = LibraryLoop(self._loops, "the Trainer's steps", range(steps), schedule)

    def on_step_begin(self, control: Any) -> None:
        skipped = self._steps.advance() if self._steps else 0
        self._state.global_step += skipped or 0
        self._is_cut_short = skipped is None

    def on_step_end(self, control: Any) -> None:
        self._state.epoch = self._state.global_step / self._in_an_epoch
        if self._steps and self._steps.turn == self._steps.length:
            control.should_epoch_stop = True  # a batch that was fetched ahead may be left
        if self._is_cut_short:
            control.should_training_stop = True

    def on_epoch_end(self, control: Any) -> None:
        self._steps = None


def attach(run: DryRun) -> None:
    run.hooks.after_import("transformers.trainer_callback", "the Trainer", functools.partial(_follow, run))


def _follow(run: DryRun, module: Any) -> None:
    trainings: Dict[int, _Training] = {}
    stopping: Dict[int, bool] = {}  # whether each was about to stop before its callbacks saw the scores

    def on_event(handler: Any, event: str, arguments: Any, state: Any, control: Any, **more: Any) -> None:
        if event == "on_train_begin":
            run.facts["dialect"] = "trainer"
            trainings[id(handler)] = _Training(run, arguments, state, handler.train_dataloader)
        elif event == "on_train_end":
            trainings.pop(id(handler), None)
        elif id(handler) in trainings and hasattr(_Training, event):
            getattr(trainings[id(handler)], event)(control)
        if event in _SEE_SCORES:
            stopping[id(handler)] = control.should_training_stop

    def go_on(control: Any, handler: Any, *arguments: Any, **more: Any) -> None:
        """A made-up score never ends the job."""
        if not stopping.pop(id(handler), True):
            control.should_training_stop = False

    run.hooks.wrap(module.CallbackHandler, "call_event", "the Trainer", before=on_event, after=go_on)
