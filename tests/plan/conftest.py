import json
import sys
import textwrap
from pathlib import Path

import pytest

from oomph.doctor.plan import report_on
from oomph.verbs.dry_runs import Options, cards_named, run_for
from tests.support import oomph

SCRIPTS = Path(__file__).parent / "scripts"
PRELUDE = "import torch\nfrom torch import nn\n"


def planned(*arguments, cwd=None, env=None):
    """The JSON report, with the exit status added."""
    done = oomph("plan", "--no-fix", "--format", "json", *arguments, cwd=cwd, env=env)
    assert done.stdout, done.stderr
    return {**json.loads(done.stdout), "status": done.returncode}


@pytest.fixture
def plan(tmp_path):
    """Plans a script, whose first line is line 3."""

    def run(source, *options, prelude=PRELUDE, env=None):
        (tmp_path / "train.py").write_text(prelude + textwrap.dedent(source).lstrip("\n"))
        return planned(*(options or ("--gpu", "t4")), "--", sys.executable, "train.py", cwd=tmp_path, env=env)

    return run


@pytest.fixture
def dry_run(tmp_path, monkeypatch):
    """Runs a script for a T4, and gives what the host reads."""

    def run(source, prelude=PRELUDE):
        (tmp_path / "train.py").write_text(prelude + textwrap.dedent(source).lstrip("\n"))
        monkeypatch.chdir(tmp_path)
        return run_for((sys.executable, "train.py"), cards_named("t4", None, False), Options(), lambda text: None)

    return run


def judged(run, memory):
    return report_on(run, cards_named(None, memory, False), False)


def phases(report):
    return {found["phase"]: found["tensor_bytes"] for found in report["plan"]["phases"]}
