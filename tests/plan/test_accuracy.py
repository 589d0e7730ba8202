"""Predictions against real runs on the CPU, and against readings from real GPUs."""

import json
import subprocess
import sys

import pytest

from tests.plan.conftest import SCRIPTS, planned
from tests.support import GIB, ROOT, shared, slugs

ON_CPU = ("--device", "cpu", "--memory")


def scenario(name):
    case = next(case for case in json.loads(shared("scenarios/torch.json").read_text()) if case["script"] == name)
    return [sys.executable, shared(f"scenarios/{name}"), *case["args"]], case["cpu_peak_bytes"]["torch"], case


@pytest.mark.parametrize("name", ["torch_hf_trainer.py", "torch_lightning_cnn.py"])
def test_a_scenario_is_within_two_percent_of_its_real_run(name):
    command, truth, _ = scenario(name)
    report = planned(*ON_CPU, "1GiB", "--", *command)
    assert (report["verdict"], report["status"]) == ("fits", 0)
    assert report["peak"]["tensor_bytes"] == pytest.approx(truth, rel=0.02)
    assert sum(report["peak"]["by_role"].values()) == report["peak"]["tensor_bytes"]


def test_a_validation_that_keeps_its_graph_is_blamed():
    command, truth, case = scenario("torch_superres.py")
    report = planned(*ON_CPU, int(truth * 0.7), "--", *command)
    assert (report["verdict"], report["status"], report["peak"]["phase"]) == ("does-not-fit", 1, "evaluation")
    assert slugs(report)[0] == case["slug"]
    assert report["findings"][0]["site"]["line"] in case["lines"]
    assert report["findings"][0]["remedies"][0]["slug"] == "evaluate-without-gradients"


@pytest.mark.wide
def test_a_script_in_another_style_matches_a_real_run_made_now():
    script = SCRIPTS / "sequences.py"
    real = subprocess.run([sys.executable, shared("tools/true_peak_torch.py"), script], capture_output=True, check=True)
    truth = json.loads(real.stdout.splitlines()[-1])["storage_peak_bytes"]
    report = planned(*ON_CPU, "1GiB", "--", sys.executable, script)
    assert report["plan"]["cut_loops"]
    assert report["peak"]["tensor_bytes"] == pytest.approx(truth, rel=0.02)


@pytest.mark.parametrize(
    ("name", "figure"), [("course-lm-infer-t512-bf16", "tensor_bytes"), ("book-gpt-bf16-sdpa", "reserved_bytes")]
)
def test_a_reading_from_a_real_gpu_is_met(name, figure):
    lines = shared("gpu-truth/measured.jsonl").read_text().splitlines()
    line = next(line for line in lines if json.loads(line)["id"] == name)
    report = planned("--gpu", "a100", "--", sys.executable, ROOT / "benchmarks" / "published_jobs.py", line)
    assert report["peak"][figure] == pytest.approx(json.loads(line)["bytes"], rel=0.01)


def test_seven_billion_parameters_are_planned_and_saved_in_under_a_gigabyte(tmp_path):
    script = shared("scenarios/torch_llama.py")
    (tmp_path / "job.py").write_text(
        f"import resource, runpy\nrunpy.run_path({str(script)!r}, run_name='__main__')\n"
        "assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss < 1e6\n"
    )
    report = planned("--gpu", "a100", "--", sys.executable, "job.py", "--save", "tuned", cwd=tmp_path)
    assert report["plan"]["doubts"] == []
    assert report["peak"]["by_role"]["parameters"] == pytest.approx(6.738e9 * 2, rel=0.001)
    assert report["peak"]["by_role"]["optimizer"] > 25 * GIB
    assert slugs(report)[0] == "model-state"
