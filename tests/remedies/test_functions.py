"""Tiles and pieces give the whole computation's outputs and gradients, or refuse."""

import os

import pytest

EXACT = 1e-10
THOROUGH = int(os.environ.get("OOMPH_TEST_NETWORKS", "0"))


def test_pytorch(script):
    found = script("torch", "torch_cases.py", THOROUGH or 20)
    assert max(found["random"]) < EXACT
    assert [name for name, difference in found["special"].items() if not difference < EXACT] == []
    assert found["cast"] == "torch.bfloat16"
    whole, by_tiles = found["saved"]
    assert by_tiles < 1 << 20 < whole / 4
    refusals = found["refusals"]
    assert [name for name, text in refusals.items() if not text.startswith("Cannot tile")] == []
    assert "1 (BatchNorm2d)" in refusals["batch norm"] and "evaluation mode" in refusals["batch norm"]
    assert "1 (Dropout2d)" in refusals["dropout"] and "1 (GroupNorm)" in refusals["group norm"]
    assert "1 (BatchNorm1d)" in found["batch norm in pieces"]


@pytest.mark.parametrize(("keras", "networks"), [("keras", 3), ("tf_keras", 1)])
def test_keras(script, keras, networks):
    found = script("keras", "keras_cases.py", keras, THOROUGH or networks)
    assert max(found["random"]) < EXACT
    assert found["resizing"] < 1e-5
    assert found["batching"] < EXACT
    assert found["fit"] < 1e-6
    assert [name for name, text in found["refusals"].items() if f"/{name}" not in text] == []


def test_sessions(script):
    found = script("tf1", "session_cases.py")
    assert max(found["tiles"], found["pieces"], found["evaluation"]) < EXACT
    assert [name for name, text in found["refusals"].items() if not text.startswith(f"Cannot tile {name}")] == []


@pytest.mark.parametrize(
    "command",
    [("torch", "torch_rows.py"), ("keras", "keras_rows.py", "keras"), ("tf1", "session_rows.py")],
    ids=["torch", "keras", "sessions"],
)
def test_pieces_are_right_or_refused(script, command):
    for name, outcome in script(*command).items():
        if name.startswith("refused"):
            assert "Pieces might not give" in str(outcome), name
        else:
            assert not isinstance(outcome, str) and outcome < (1e-6 if "float32" in name else EXACT), (name, outcome)


def test_no_random_chain_of_operations_is_split_wrongly(script):
    found = script("torch", "torch_chains.py", 100 * THOROUGH or 400)
    assert found["wrong"] == [] and found["right"] > 50
