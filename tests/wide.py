"""Tests that CI has no time for. `--wide` runs them too.

They are those marked `wide`, and those that ask for `libraries_python`.
"""

import os
from pathlib import Path

import pytest

_LIBRARIES = Path(__file__).resolve().parent.parent / ".venv-libraries" / "bin" / "python"


def pytest_addoption(parser):
    parser.addoption("--wide", action="store_true", help="also run the wide matrices, and the libraries' tests")


def pytest_configure(config):
    config.addinivalue_line("markers", "wide: runs only with --wide")


def pytest_collection_modifyitems(config, items):
    if config.getoption("wide"):
        return
    wide = {item for item in items if item.get_closest_marker("wide") or "libraries_python" in item.fixturenames}
    config.hook.pytest_deselected(items=list(wide))
    items[:] = [item for item in items if item not in wide]


@pytest.fixture(scope="session")
def libraries_python():
    """An interpreter with PyTorch's CUDA build, and the libraries for fine-tuning and vision."""
    python = Path(os.environ.get("OOMPH_LIBRARIES_PYTHON", _LIBRARIES))
    if not python.exists():
        pytest.skip("the libraries are not installed: run `python scripts/test.py --wide`")
    return python
