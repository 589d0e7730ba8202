"""The range around a plan, on records that are written by hand."""

import pytest

from oomph.catalog.gpus import find_gpu
from oomph.model.dry_run import Block, Mark, Origin, Record
from oomph.simulate.judgement import Judgement
from oomph.simulate.timeline import Timeline
from tests.support import GIB, MIB


def judged(card, *sizes, loading="lazy", **facts):
    """A job that takes these blocks, and keeps them all."""
    record = Record(
        pid=1, trace=[0, *range(1, len(sizes) + 1)], blocks=[Block(size, 0, 0, "activations") for size in sizes],
        origins=[Origin(None, "", "convolution", (), "")], marks=[Mark("forward", 0)], projections={}, steps_run=1,
        steps=1, optimizers=1, notes=[], cuts=[], growths=[], unreached=[], kernel_loading=loading, **facts,
    )  # fmt: skip
    return Judgement(Timeline(record, 0, is_gpu=True), find_gpu(card))


@pytest.mark.parametrize(
    ("gibibytes", "verdict"), [(42, "fits"), (43, "cannot-tell"), (44, "cannot-tell"), (45, "does-not-fit")]
)
def test_only_a_job_within_a_few_percent_of_the_card_is_in_doubt(gibibytes, verdict):
    found = judged("l40s", *[GIB] * gibibytes)
    assert found.verdict == verdict
    assert 0.96 * found.total < found.low <= found.total <= found.high < 1.04 * found.total
    assert (found.low <= found.memory, found.high <= found.memory) == (verdict != "does-not-fit", verdict == "fits")


def test_the_context_follows_the_card():
    assert [judged(card, GIB).context // MIB for card in ("t4", "rtx 3090", "h100", "h200")] == [135, 400, 738, 750]


def test_the_range_is_wider_where_there_are_no_readings_to_narrow_it():
    usual = judged("a100 80gb", 20 * GIB)
    assert judged("a100 80gb", 20 * GIB, loading="either").high > usual.high + GIB
    assert judged("a800 80gb", 20 * GIB).high > usual.high + 128 * MIB
    assert judged("a100 80gb", 20 * GIB, world_size=2).high > usual.high + 2 * GIB


def test_a_workspace_is_reserved_where_there_is_room_and_never_decides_the_verdict():
    ample, tight = (judged(card, 10 * GIB, workspaces={1: 8 * GIB}) for card in ("l40s", "t4"))
    assert (ample.timeline.peak, ample.reserved) == (10 * GIB, 18 * GIB)
    assert (tight.verdict, tight.reserved) == ("fits", 10 * GIB)
