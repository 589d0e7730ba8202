"""A job that a dry run cannot enter is told why, and is not blamed."""

import shutil
import subprocess

import pytest

from oomph.doctor.plan import report_on
from oomph.model.dry_run import DryRun
from oomph.report import render
from oomph.verbs.dry_runs import cards_named
from tests.plan.conftest import planned
from tests.support import python_for

GROWS = """import tensorflow as tf
session = tf.Session()
for step in xrange(100):
    print "step", session.run(tf.constant(step))
"""


def test_python_2_itself(tmp_path):
    python = shutil.which("python2.7")
    if not python or subprocess.run([python, "-V"], capture_output=True).returncode:
        pytest.skip("Python 2.7 is not installed")
    (tmp_path / "train.py").write_text("open('ran', 'w')\n")
    report = planned("--gpu", "t4", "--", python, "train.py", cwd=tmp_path)
    assert (report["status"], report["plan"]["error"]) == (3, None)
    assert "Python 2.7" in report["summary"]
    assert not (tmp_path / "ran").exists()


def test_it_gets_the_commands_and_what_its_source_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text(GROWS)
    said = "oomph: stopped, because this is Python 2.7, and a dry run needs 3.6 or later"
    report = report_on(DryRun(("python", "train.py"), (), 3, said), cards_named("t4", None, False), False)
    assert [finding.slug for finding in report.findings] == ["unrelated", "graph-growth"]
    text = render(report, "text")
    assert ("python=3.7" in text, "lib2to3" in text, "own error" in text) == (True, True, False)


def test_python_2_source_plans_once_it_is_converted_as_printed(tmp_path):
    (tmp_path / "train.py").write_text(GROWS.replace("tf.constant(step)", "weight.initializer").replace(
        "session = ", "weight = tf.Variable(tf.zeros([64, 64]))\nsession = "
    ))  # fmt: skip
    arguments = ("--gpu", "t4", "--", python_for("tf1"), "train.py")
    report = planned(*arguments, cwd=tmp_path)
    assert "written in Python 2" in report["summary"]
    printed = report["findings"][0]["remedies"][0]["snippet"]
    subprocess.run(printed.replace("python", python_for("tf1"), 1), shell=True, cwd=tmp_path, check=True)
    assert planned(*arguments, cwd=tmp_path)["verdict"] == "fits"
