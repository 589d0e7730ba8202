"""One model-labelled training script for each framework. benchmarks/scenarios.py runs them all.

Each cause has a shorter job of its own in test_leaks.py or test_non_finite.py.
"""

import pytest

from benchmarks.scenarios import cases_in, miss, watch
from tests.support import python_for, shared

SCRIPTS = {"tf1": "denoise_nan_v1.py", "tf": "tf_retrace.py", "jax": "jax_rejit.py", "torch": "torch_tagger.py"}


@pytest.mark.parametrize(("environment", "script"), SCRIPTS.items())
def test_scenario(environment, script):
    case = next(case for case, _ in cases_in(shared("scenarios")) if case["script"] == script)
    assert miss(case, watch(shared("scenarios"), case, python_for(environment))) is None
