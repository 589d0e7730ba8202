"""Ultralytics, whose trainer makes its own loader and loop, and accumulates up to `nbs` rows by itself."""

from oomph.stacks.base import Stack

STACK = Stack(
    name="ultralytics",
    is_used=lambda clues: "ultralytics" in clues.apis or clues.logs("ultralytics engine trainer"),
    examples={
        "smaller-batch": "model.train(data=data, batch=$batch)",
        # The user has no loop in which to do these.
        **dict.fromkeys(("accumulate-gradients", "mixed-precision", "tile-input", "batch-evaluation")),
    },
)
