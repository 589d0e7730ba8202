"""Accelerate counts the batches of a step itself, and the user's own counters go by its `sync_gradients`."""

from typing import Any

from .values import HARMLESS, Moving
from .variables import MISSING

_ACCELERATOR = "accelerate.accelerator"


def _accumulates(owner: Any) -> bool:
    return type(owner).__module__ == _ACCELERATOR and getattr(owner, "gradient_accumulation_steps", 1) > 1


def attribute(draft: Any, owner: Any, name: str) -> Any:
    if name != "sync_gradients" or not _accumulates(owner):
        return MISSING
    batches = draft.variables.read(draft.attribute_slot(owner, "step", owner.step))
    return draft.computed("{} % {} == 0", batches, owner.gradient_accumulation_steps)


def call(draft: Any, site: str, owner: Any, name: Any) -> Any:
    if name != "accumulate" or not _accumulates(owner):
        return MISSING
    slot = draft.attribute_slot(owner, "step", owner.step)
    batches = draft.computed("{} + 1", draft.variables.read(slot))
    name, turn = draft.inner_loops[-1] if draft.inner_loops else (None, "")
    if name in draft.loops.passes and owner.gradient_state.sync_with_dataloader:  # a loader's last batch ends a step
        batches = draft.computed("0 if {} == {} else {}", Moving(turn), draft.loops.passes[name].turns - 1, batches)
    draft.variables.write(slot, batches)
    takes_a_step = attribute(draft, owner, "sync_gradients")
    if type(takes_a_step) is Moving:
        draft.fork(takes_a_step, site, lambda outcome: draft.does_work(site))
    return HARMLESS
