import importlib
import runpy
import subprocess
import sys

import pytest

from oomph.doctor.plan import report_on
from oomph.verbs.dry_runs import Options, cards_named, run_for
from tests.support import GIB, MIB, ROOT

CHECK = ROOT / "benchmarks" / "gpu_check.py"


def check(*arguments):
    return subprocess.run([sys.executable, CHECK, *arguments], capture_output=True, text=True)


def test_a_prediction_is_compared_with_a_real_run(tmp_path):
    done = check("--device", "cpu", "-o", tmp_path / "table.md", "mlp")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "table.md").read_text() == done.stdout
    real, predicted = map(float, done.stdout.splitlines()[-1].split()[3:6:2])
    assert real > 32 and abs(predicted / real - 1) < 0.02  # the weights are 8 MiB, and AdamW makes that four times


@pytest.mark.parametrize(
    ("job", "real", "answer"),
    [
        ("mlp", (4000, 4200, 4700), "yes"),
        ("mlp", (4100, 4200, 4700), "NO: tensors"),
        ("mlp", (3900, 4000, 4700), "NO: tensors, reserved"),
        ("mlp", (4000, 4200, 4851), "NO: total"),
        ("mlp", (4000, 4200, 4549), "NO: total"),
        ("cnn-amp", (4150, 4200, 4700), "yes"),
        ("cnn-amp", (4150, 4340, 4840), "NO: reserved"),
    ],
)
def test_a_plan_that_is_off_in_either_direction_is_a_miss(job, real, answer):
    compare = runpy.run_path(str(CHECK))["compare"]
    keys = ("tensor_bytes", "reserved_bytes", "total_bytes", "low_bytes", "high_bytes")
    sides = (real, (4000, 4200, 4700, 4550, 4850))
    cells, holds = compare(job, *({key: size * MIB for key, size in zip(keys, side, strict=False)} for side in sides))
    assert (cells[-2:], holds) == (["4,550 to 4,850", answer], answer == "yes")


def test_each_part_ends_within_ten_minutes():
    names = runpy.run_path(str(CHECK))
    assert 2 * names["MOST_SECONDS"] * max(map(len, names["PARTS"].values())) < 600


@pytest.mark.wide
def test_every_job_takes_several_gibibytes_and_fits_a_small_card(monkeypatch):
    monkeypatch.syspath_prepend(CHECK.parent)
    names, cards = runpy.run_path(str(CHECK)), cards_named("rtx 4060", None, False)
    run = run_for((sys.executable, names["SCRIPT"], "cuda", *names["JOBS"]), cards, Options(), lambda text: None)
    reports = [report_on(own, cards, False) for own in importlib.import_module("forking").apart(run)]
    sizes = {
        job: (report.verdict, report.peak.tensor_bytes / GIB)
        for job, report in zip(names["JOBS"], reports, strict=True)
    }
    assert {job: found for job, found in sizes.items() if found[0] != "fits" or found[1] < 2} == {}


def test_a_missing_interpreter_is_a_plain_error():
    done = check("--python", "no-such-python")
    assert (done.returncode, done.stderr.splitlines()[-1][:25]) == (2, "Cannot run no-such-python")
