"""Crops and resizing by a job's own switches, for photographs that are evaluated whole."""

import json

import pytest
from msgspec.structs import replace

from oomph.doctor.advice import proposals
from tests.doctor.stored import stored

EVIDENCE = stored("road_photos")


def ladders(evidence=EVIDENCE):
    return {ladder[0].slug: ladder for ladder in proposals(evidence)}


def settings_after(proposal):
    (text,) = proposal.edit.files.values()
    return json.loads(text.contents)["jitter"]


def test_one_photograph_is_not_evaluated_in_batches():
    assert not {"batch-evaluation", "smaller-batch"} & set(ladders())


def test_a_crop_comes_with_its_switch_and_says_that_evaluation_still_does_not_fit():
    crop = ladders()["tile-input"][0]
    settings = settings_after(crop)
    assert (settings["crop_patch"], settings["patch_height"], settings["patch_width"]) == (True, 1024, 1024)
    assert (settings["max_crop"], settings["reesize"]) == (32, False)
    assert crop.memory.most_in("evaluation") == EVIDENCE.memory.most_in("evaluation") > EVIDENCE.memory.room
    assert "4000 x 6000" in crop.caveats[0]


def test_resizing_turns_on_its_misspelt_switch_and_keeps_the_photographs_proportions():
    for proposal in ladders()["smaller-input"]:
        settings = settings_after(proposal)
        assert settings["reesize"] and not settings["crop_patch"] and not settings["random_resize"]
        assert settings["width"] / settings["height"] == pytest.approx(1.5, rel=0.02)


def test_a_crop_and_a_resize_leave_the_same_in_either_order():
    def both(first, second):
        return ladders(replace(EVIDENCE, memory=ladders()[first][0].memory))[second][0].memory

    cropped = ladders()["tile-input"][0].memory.most_in("backward")
    for memory in both("tile-input", "smaller-input"), both("smaller-input", "tile-input"):
        assert memory.most_in("backward") == pytest.approx(cropped, rel=0.01)
        assert memory.most_in("evaluation") == pytest.approx(0.8 * EVIDENCE.memory.most_in("evaluation"), rel=0.02)
