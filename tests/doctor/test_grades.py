"""What keeps micro-batches from being graded as rounding, beside the rows themselves."""

import pytest
from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job, Training
from oomph.model.site import Site
from oomph.model.usage import Invocation
from oomph.stacks.knobs import with_last_update
from oomph.trials.candidate import how_updates_differ


@pytest.mark.parametrize(
    ("examples", "drop_last", "reduction", "counts", "is_altered"),
    [
        (96, False, "mean", False, False),
        (100, False, "mean", False, True),
        (100, False, "mean", True, True),
        (112, False, "mean", True, False),
        (100, False, "share", True, False),
        (100, True, "share", True, True),
        (10_001, False, "mean", False, False),  # the job ends before the epoch does
    ],
)
def test_a_short_last_update(examples, drop_last, reduction, counts, is_altered):
    values = {"batch_size": 16, "shuffle": True, "examples": examples, "drop_last": drop_last}
    job = Job(
        training=Training(batch=16, passes_per_update=2, updates=50, loss_reduction=reduction),
        invocations=(Invocation("loader", "DataLoader", Site("train.py", 1), values=values),),
    )
    assert bool(with_last_update(job, Edit(), counts).alters) == is_altered


def test_a_scheduler_that_is_stepped_for_each_batch():
    before = Training(batch=16, passes_per_update=1, updates=9, schedule=((1, 0.1), (2, 0.1), (3, 0.1)))
    after = replace(before, batch=8, passes_per_update=2)
    assert how_updates_differ(before, after) is None
    assert "schedule" in how_updates_differ(before, replace(after, schedule=((2, 0.1), (4, 0.1), (6, 0.1))))
