"""What is found out about hand-written loops, and whether their patches train as the originals do.

One loop of each kind is tried. For all of them: ALL_LOOPS=1 pytest tests/stacks/test_loops.py
"""

import os

import numpy as np
import pytest

from oomph import stacks
from oomph.model.knob import Setting
from tests.stacks import loops
from tests.stacks.support import jobs_of, patched, really_run

CAST = ["refused_by_autocast", "metrics_before_backward", "semicolons", "own_accumulation"]
ONE_OF_EACH = [*CAST, "sum", "pairs", "masked", "batch_norm", "dice", "transformer", "carried_state", "graph"]
ONE_OF_EACH += ["drawn_in_python", "counts_its_calls"]
LOOPS = {name: loop for name, loop in loops.LOOPS.items() if name in ONE_OF_EACH or os.environ.get("ALL_LOOPS")}
# Every fourth has the line endings of Windows.
SOURCES = {
    name: (loops.PRELUDE + loop.source).replace("\n", "\n" if number % 4 else "\r\n")
    for number, (name, loop) in enumerate(LOOPS.items())
}
PIECES = 4  # the last batch, of 10 rows, gives uneven ones
EXACT = [name for name, loop in LOOPS.items() if loop.splits and loop.coupling == "" and not loop.draws]


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    return jobs_of(tmp_path_factory.mktemp("loops"), SOURCES, gpu="t4")


@pytest.fixture(scope="module")
def results(jobs, tmp_path_factory):
    scripts = dict(SOURCES)
    for name, job in jobs.items():
        for setting, value in [
            (Setting.MICRO_BATCHES, PIECES),
            (Setting.PRECISION, "float16"),
            (Setting.PRECISION, "bfloat16"),
        ]:
            if edit := stacks.edit(job, setting, value):
                scripts[f"{name}_{value}"] = patched(edit).replace('("cuda"', '("cpu"')
    return really_run(tmp_path_factory.mktemp("patched"), scripts)


@pytest.mark.parametrize("name", LOOPS)
def test_the_batch_and_what_couples_its_rows_are_found(jobs, name):
    training, loop = jobs[name].training, LOOPS[name]
    assert (training.batch, training.input_kind, training.draws_randomly) == (loop.batch, loop.kind, loop.draws)
    if loop.coupling:
        assert loop.coupling in " ".join(training.row_coupling)
    else:
        assert training.row_coupling == (None if loop.coupling is None else ())
    assert bool(stacks.edit(jobs[name], Setting.MICRO_BATCHES, PIECES)) == loop.splits


@pytest.mark.parametrize("name", EXACT)
def test_micro_batches_give_the_same_weights_and_the_same_log(results, name):
    original, split = results[name], results[f"{name}_{PIECES}"]
    assert "error" not in split, split["error"]
    np.testing.assert_allclose(split["weights"], original["weights"], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(split["logged"], original["logged"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("name", CAST)
def test_autocast_trains_nearly_as_float32_does(results, name, dtype):
    original, cast = results[name], results[f"{name}_{dtype}"]
    assert "error" not in cast, cast["error"]
    assert cast["weights"] != original["weights"]
    np.testing.assert_allclose(cast["weights"], original["weights"], atol=1e-3)
    np.testing.assert_allclose(cast["logged"], original["logged"], rtol=0.03)


def test_a_patch_keeps_the_files_line_endings_and_indentation(jobs):
    for name, job in jobs.items():
        for edit in stacks.edits(job, Setting.MICRO_BATCHES, PIECES) + stacks.edits(job, Setting.PRECISION, "float16"):
            new = patched(edit)
            assert new.count("\r\n") == (new.count("\n") if "\r" in SOURCES[name] else 0)
            assert "\t " not in new


def test_what_autocast_refuses_is_left_outside_it(jobs):
    new = patched(stacks.edit(jobs["refused_by_autocast"], Setting.PRECISION, "float16")).splitlines()
    assert next(line for line in new if "BCELoss" in line).startswith("    loss =")


def test_passes_and_updates_are_counted(jobs):
    training = jobs["own_accumulation"].training
    assert (training.passes_per_update, training.updates, training.precision) == (2, 2, "float32")
