import os
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.quick", "tests.wide"]

os.environ["COLUMNS"] = "80"  # text is wrapped to it, so it must not vary with the terminal

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment():
    """Importing TensorFlow 2 sets a variable that would make a later test's TensorFlow 1 eager."""
    with patch.dict(os.environ):
        yield
