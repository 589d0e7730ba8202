"""Ultralytics, whose trainer has its own loop of epochs, and one endless iterator that serves them all."""

import math
import random
from typing import Any, Hashable

from ....dry.loops import LibraryLoop, Loops
from ..compat import torch
from .device import Device

_WHAT = "Ultralytics"


def end_each_pass(device: Device, module: Any) -> None:
    """Its loader only keeps its workers between epochs, and a dry run has none. So it can be an ordinary one."""
    endless, plain = module.InfiniteDataLoader, torch.utils.data.DataLoader
    endless.__init__, endless.__iter__, endless.__len__ = plain.__init__, plain.__iter__, plain.__len__
    endless.iterator, endless.reset = None, lambda loader: None


class _Largest(random.Random):
    def randrange(self, start: int, stop: Any = None, step: int = 1) -> int:
        return (range(start) if stop is None else range(start, stop, step))[-1]


def draw_the_largest_side(device: Device, module: Any) -> None:
    """With `multi_scale` each batch is resized at random, where no rehearsal would see it."""
    module.random = _Largest(0)


class _Epoch(int):
    """The trainer counts with `epoch += 1` in a local variable, so that is where epochs are skipped."""

    loop: LibraryLoop
    last: int

    def __iadd__(self, step: int) -> "_Epoch":
        skipped = self.loop.advance()
        return _epoch(self.last if skipped is None else self + step + skipped, self.loop, self.last)


def _epoch(number: int, loop: LibraryLoop, last: int) -> _Epoch:
    epoch = _Epoch(number)
    epoch.loop, epoch.last = loop, last
    return epoch


def _begin(loops: Loops, trainer: Any) -> None:
    first, epochs, closing = int(trainer.start_epoch), trainer.epochs, trainer.args.close_mosaic

    def has_mosaics(turn: int, passes: int) -> Hashable:
        return bool(first + turn < epochs - closing)

    loop = LibraryLoop(loops, "Ultralytics' epochs", range(epochs - first), has_mosaics)
    loop.advance()
    trainer.start_epoch = _epoch(first, loop, epochs - 1)
    trainer.stopper.patience = math.inf  # a made-up score never ends the job


def follow_epochs(device: Device, module: Any) -> None:
    run = device.run

    def on_event(trainer: Any, event: str) -> None:
        if event == "on_pretrain_routine_end":
            run.facts["dialect"] = "ultralytics"
        elif event == "on_train_start":
            _begin(run.loops, trainer)
        elif event == "on_train_epoch_start":
            trainer.epoch = int(trainer.epoch)  # it goes in the checkpoint
        elif event == "on_train_end":
            trainer.start_epoch = int(trainer.start_epoch)

    run.hooks.wrap(module.BaseTrainer, "run_callbacks", _WHAT, before=on_event)
