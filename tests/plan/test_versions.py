"""The oldest and the newest PyTorch. benchmarks/plan_versions.py does the same for every version, with more jobs."""

import importlib

import pytest

from benchmarks.environments import VERSIONS, python_if_ready
from tests.support import ROOT


@pytest.fixture(params=[VERSIONS[0], VERSIONS[-1]])
def python(request):
    return python_if_ready(request.param) or pytest.skip(f"PyTorch {request.param} is not set up: run scripts/test.py")


@pytest.fixture
def matrix(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("plan_versions")


def test_plans_match_real_runs_on_the_cpu(matrix, python):
    errors = matrix.errors_on_the_cpu(python, ("cnn", "lora"))[1]
    assert errors == pytest.approx({"cnn": 0, "lora": 0}, abs=0.02)


@pytest.mark.parametrize(
    "script",
    ["by_version", *(pytest.param(name, marks=pytest.mark.wide) for name in ("behaviour", "placement", "fsdp"))],
)
def test_the_gpu_behaves_as_it_does_under_that_version(matrix, python, script):
    assert matrix.doubts_on_a_gpu(python, script) == ()
