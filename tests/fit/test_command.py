"""`oomph fit` on real frameworks."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import MIB, oomph, python_for


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(Path(__file__).parent / "scripts", tmp_path / "job"))


def fit(folder, *arguments):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    done = oomph("fit", "--format", "json", *arguments, cwd=folder)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    return done.returncode, json.loads(done.stdout)


def on_cpu(folder, memory, *job, vary=()):
    return fit(folder, "--device", "cpu", "--memory", memory, *(f"--vary={name}" for name in vary), "--", *job)


def test_the_command_that_is_printed_fits_and_is_near_the_best(folder):
    job = [python_for("tf1"), "session.py", "--steps", "50", "-b200"]
    status, report = on_cpu(folder, 40 * MIB, *job, vary=["-b"])
    change = report["change"]
    assert (status, report["verdict"], change["verified"], change["results"]) == (0, "fits", True, "different")
    assert change["command"][:-1] == job[:-1]
    assert len(report["fit"]["trials"]) <= 6
    plan = oomph(
        "plan", "--device", "cpu", "--memory", 40 * MIB, "--format", "json", "--", *change["command"], cwd=folder
    )
    assert 0.9 * 40 * MIB < json.loads(plan.stdout)["peak"]["tensor_bytes"] <= 40 * MIB


def test_a_fraction_is_searched_and_reported_as_one(folder):
    (folder / "scaled.py").write_text(
        "import argparse, tensorflow as tf\n"
        "parser = argparse.ArgumentParser()\n"
        "parser.add_argument('--scale', type=float, default=0.8)\n"
        "side = int(10000 * parser.parse_args().scale)\n"
        "tf.Session().run(tf.Variable(tf.random_normal([side, side])).initializer)\n"
    )
    status, report = on_cpu(folder, 4 * 5000**2, python_for("tf1"), "scaled.py", vary=["scale"])
    flag, value = report["change"]["command"][-2:]
    assert (status, flag) == (0, "--scale") and 0.45 <= float(value) < 0.5
    assert [(knob["value"], knob["largest"]) for knob in report["fit"]["knobs"]] == [(0.8, float(value))]


def test_an_evaluation_is_split_and_nothing_is_lowered(folder):
    job = [python_for("tf1"), "session.py", "--test-size", "4000"]
    status, report = on_cpu(folder, 100 * MIB, *job)
    assert status == 0
    assert report["change"] == {
        "command": ["oomph", "run", "--apply", "split-evaluation=128", "--", *job],
        "results": "rounding",
        "verified": True,
    }
    assert len(report["fit"]["options"]) == 1


def test_a_batch_of_one_stays_and_a_constant_is_a_diff(folder):
    status, report = on_cpu(folder, 20 * MIB, python_for("tf1"), "session.py", "-b", "1", "--test-size", "1")
    option = report["fit"]["options"][0]
    assert (status, report["change"], option["verified"]) == (0, None, True)
    assert "\n-SIDE = 32\n+SIDE = " in option["diff"]
    assert {trial["knob"] for trial in report["fit"]["trials"]} == {None, "SIDE"}


def test_a_flag_in_a_shell_script_is_a_diff(folder):
    (folder / "go.sh").write_text(f"{python_for('tf1')} session.py --batch-size 200\n")
    status, report = on_cpu(folder, 40 * MIB, "bash", "go.sh", vary=["batch-size"])
    assert (status, report["change"]) == (0, None)
    assert report["fit"]["options"][0]["diff"].startswith("--- a/go.sh")


def test_when_nothing_fits_it_gives_the_floor_and_a_card(folder):
    status, report = fit(folder, "--memory", "200MiB", "--vary=-b", "--", python_for("tf1"), "session.py")
    search = report["fit"]
    assert (status, report["verdict"], report["change"], search["smallest_card"]) == (
        1,
        "does-not-fit",
        None,
        "RTX 4060 8GB",
    )
    assert search["floor"] == search["trials"][-1]["peak"]
    assert search["trials"][-1]["value"] == 1
    assert not any(finding.get("next_step") for finding in report["findings"])


def test_a_job_that_fits_is_told_how_far_it_can_grow(folder):
    done = oomph(
        "fit", "--device", "cpu", "--memory", "40MiB", "--vary=-b", "--", python_for("tf1"), "session.py", cwd=folder
    )
    assert done.returncode == 0
    assert "--batch-size  from 16 to " in done.stdout


def test_a_job_that_fails_is_not_searched(folder):
    status, report = on_cpu(folder, MIB, sys.executable, "-c", "1 / 0")
    assert (status, report["change"], len(report["fit"]["trials"])) == (3, None, 1)
    assert "ZeroDivisionError" in report["fit"]["error"]


def test_pytorchs_options_are_ranked_by_harm_and_forks_agree_with_plain_runs(folder):
    script = folder / "blocks.py"
    script.write_text(script.read_text().replace("random.seed(0)", 'random.seed(0)\nprint("imported")'))
    done = oomph(
        "fit", "--memory", "3GiB", "--format", "json", "--show-output", "--", sys.executable, script, cwd=folder
    )
    report = json.loads(done.stdout)
    options = report["fit"]["options"]
    assert [(option["slug"], option["results"]) for option in options if option["verified"]] == [
        ("checkpoint-activations", "same"),
        ("accumulate-gradients", "rounding"),
        ("smaller-batch", "different"),
    ]
    assert report["change"]["command"][:4] == ["oomph", "run", "--apply", "checkpoint=blocks.*"]
    assert options[1]["command"][2:] == ["--batch-size", "32", "--accumulate", "2"]
    assert report["histories"][0]["name"].endswith("with option 1")
    plan = oomph("plan", "--memory", "3GiB", "--format", "json", "--", *options[2]["command"], cwd=folder)
    assert options[2]["peak"].items() <= json.loads(plan.stdout)["peak"].items()
