"""`oomph run --apply`: a job gives the same results with it as without."""

import json
import sys

import pytest

from oomph.launch.changes import FORMS, apply_setting, read_remedies
from oomph.probe.apply import REMEDIES
from tests.remedies.conftest import SCRIPTS
from tests.support import oomph


def applying(report, *remedies):
    return ["run", "--format", "json", "-o", report, *(f"--apply={remedy}" for remedy in remedies)]


def notes_in(report):
    return "\n".join(json.loads(report.read_text())["notes"])


@pytest.mark.parametrize("environment", ["tf1", "tensorflow"])
def test_a_session_is_split_only_where_the_graph_allows(script, tmp_path, environment):
    plain = script(environment, "session_job.py")
    split = script(environment, "session_job.py", under=applying(tmp_path / "report", "split-evaluation=16"))
    for name, run in split.items():
        assert run["rows"] == (50 if name.startswith("whole") else 16), name
        assert run["values"] == pytest.approx(plain[name]["values"], rel=1e-6 if "library" in name else 1e-12), name
        assert run["types"] == plain[name]["types"], name
    assert "ran 50 rows in pieces of 16" in notes_in(tmp_path / "report")
    assert "left a run whole, because" in notes_in(tmp_path / "report")


def test_pytorch_keeps_its_losses_statistics_and_random_streams(script, tmp_path):
    remedies = ["split-evaluation=16", "no-grad-evaluation", "checkpoint=blocks,state*", "checkpoint=overwrites,absent"]
    plain = script("torch", "torch_job.py")
    changed = script("torch", "torch_job.py", under=applying(tmp_path / "report", *remedies))
    for name, values in plain["found"].items():
        assert changed["found"][name] == pytest.approx(values, rel=1e-12), name
    assert changed["calls"] == {name: 2 * count for name, count in plain["calls"].items()}
    assert (plain["most rows"], changed["most rows"]) == (50, 16)
    assert changed["saved"] < plain["saved"] / 4
    notes = notes_in(tmp_path / "report")
    for words in ("changes its input in place", "draws random numbers", "depends on the other rows"):
        assert words in notes
    assert "checkpoint=absent was never applied" in notes and "checkpoint=blocks was never" not in notes


def test_what_cannot_be_kept_exact_is_left_alone(script, tmp_path):
    remedies = ["split-evaluation", "checkpoint=Routed,Decaying,Queued"]
    under = applying(tmp_path / "report", *remedies)
    assert script("torch", "torch_unsafe.py", under=under) == script("torch", "torch_unsafe.py")
    notes = notes_in(tmp_path / "report")
    for words in ("keeps a tensor in a list", "changes its own weights", "Queued keeps no activations"):
        assert words in notes
    assert "Scaled whole, because at div, a row's output depends on the other rows" in notes


def test_a_dry_run_splits_what_the_real_run_does(script, tmp_path):
    script("torch", "torch_decisions.py", under=applying(tmp_path / "report", "split-evaluation"))
    command = ["plan", "--gpu", "t4", "--format", "json", "--", sys.executable, SCRIPTS / "torch_decisions.py"]
    assert "AssertionError" in oomph(*command).stdout
    planned = oomph(*command, env=apply_setting(read_remedies(["split-evaluation"])))
    assert "AssertionError" not in planned.stdout and json.loads(planned.stdout)["peak"]["tensor_bytes"]


def test_a_plan_sees_what_the_remedies_save():
    command = ["plan", "--gpu", "t4", "--format", "json", "--", sys.executable, SCRIPTS / "torch_deep.py"]
    done = oomph(*command, env=apply_setting(read_remedies(["checkpoint=Block", "split-evaluation=64"])))
    # Without them, training keeps 36 layers' outputs, and evaluation holds three tensors of 400 rows.
    layer = 64 * 8 * 128 * 128 * 4
    assert 6 * layer < json.loads(done.stdout)["peak"]["tensor_bytes"] < 18 * layer


def test_a_remedy_that_never_applies_is_said_so():
    done = oomph("run", "--apply", "split-evaluation", "--", sys.executable, "-c", "raise SystemExit(7)")
    assert done.returncode == 7
    assert "oomph: split-evaluation was never applied" in done.stderr


@pytest.mark.parametrize(
    "remedy",
    ["tiling", "checkpoint", "checkpoint=a,,b", "split-evaluation=0", "split-evaluation=x", "no-grad-evaluation=1"],
)
def test_a_bad_remedy_starts_no_job(remedy):
    done = oomph("run", "--apply", remedy, "--", sys.executable, "-c", "print('started')")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--apply" in done.stderr and "Traceback" not in done.stderr


def test_the_host_and_the_probe_know_the_same_remedies():
    assert set(FORMS) == set(REMEDIES)
