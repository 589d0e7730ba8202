"""`pytest --quick` chooses tests by what they do."""

import subprocess
import sys

from tests.support import ROOT

TESTS = """
import subprocess, sys
def test_in_its_own_process(): import json
def test_with_a_framework(): import torch.nn
def test_with_a_child(): subprocess.run([sys.executable, "-c", "open('started', 'w')"])
def test_that_fails(): assert False
"""


def test_only_what_is_slow_is_skipped(tmp_path):
    (tmp_path / "test_some.py").write_text(TESTS)
    environment = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "pytest", "-p", "tests.quick", "--quick", "-q"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert "1 failed, 1 passed, 2 skipped" in done.stdout and not (tmp_path / "started").exists()
