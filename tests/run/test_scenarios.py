"""The model-labelled training scripts: one for each cause and framework. benchmarks/scenarios.py runs them all."""

import pytest

from benchmarks.scenarios import cases_in, miss, watch
from tests.support import ROOT, python_for, shared

KINDS = {(case["slug"], where): (case, where) for case, where in cases_in(ROOT.parent / "shared" / "scenarios")}
CASES = list(KINDS.values()) or [({"script": "absent"}, "")]


@pytest.mark.parametrize(
    ("case", "environment"), CASES, ids=lambda value: value["script"] if isinstance(value, dict) else value
)
def test_scenario(case, environment):
    assert miss(case, watch(shared("scenarios"), case, python_for(environment))) is None
