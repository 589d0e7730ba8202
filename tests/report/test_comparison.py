"""`oomph report --against`."""

import pytest

from oomph.doctor.comparison import compare, parse_threshold
from oomph.model.errors import OomphError
from oomph.verbs.report import comparison
from tests.report.samples import LINE, write_recording
from tests.support import MIB, oomph


@pytest.fixture
def runs(tmp_path):
    """The peak goes from 1,124 MiB to 1,324, while the line moves down and into another checkout."""
    moved = {**LINE, "file": "/ci/build/train.py", "line": 20}
    return write_recording(tmp_path / "new", leak=3 * MIB, site=moved), write_recording(tmp_path / "old", leak=MIB)


def test_a_line_is_followed_when_it_moves(runs):
    found = comparison(*runs, None)
    assert found.verdict == "ok"
    assert [(x.name, x.before, x.after) for x in found.comparison.lines] == [("train.py:20", 100 * MIB, 300 * MIB)]


@pytest.mark.parametrize(
    ("threshold", "verdict"),
    [("17%", "problem"), ("18%", "ok"), ("199MiB", "problem"), ("200MiB", "ok"), ("0", "problem")],
)
def test_only_growth_past_the_threshold_fails(runs, threshold, verdict):
    assert comparison(*runs, threshold).verdict == verdict
    assert comparison(*reversed(runs), threshold).verdict == "ok"


def test_the_command_fails_a_job_and_spares_its_inputs(runs):
    new, old = runs
    done = oomph("report", new, "--against", old, "--max-growth", "5%")
    assert (done.returncode, "100 MiB -> 300 MiB" in done.stdout) == (1, True)
    assert oomph("report", new, "--max-growth", "5%").returncode == 2
    assert "is an input" in oomph("report", new, "--against", old, "-o", f"{old}/run.jsonl").stderr


def test_a_run_that_died_early_does_not_pass(runs, tmp_path):
    died = write_recording(tmp_path / "died", steps=30, status=-9)
    assert comparison(died, runs[1], "5%").verdict == "cannot-tell"


def test_a_simulation_is_not_held_against_a_measurement(reports):
    assert compare(reports["plan"], reports["snapshot"], ("a", "b"), None).comparison.totals == ()
    assert compare(reports["plan"], reports["recording"], ("a", "b"), parse_threshold("5%")).verdict == "cannot-tell"


@pytest.mark.parametrize("text", ["", "10", "-5%", "five", "nan%"])
def test_what_is_no_threshold_is_refused(text):
    with pytest.raises(OomphError, match="not a threshold"):
        parse_threshold(text)
