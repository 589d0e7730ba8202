"""Without Linux, each command goes on and says what it lacks, or refuses in plain words."""

import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from oomph.probe.core import linux

# Both systems start a worker afresh, where Linux forks.
LAUNCHER = """
import multiprocessing, sys
from oomph.cli import main
from oomph.launch import linux
multiprocessing.set_start_method("spawn")
linux._SYSTEM = sys.argv.pop(1)
main()
"""
JOB = """
import numpy as np, oomph
from oomph.probe.core import linux
linux._SELF, linux._mallinfo = "/nowhere", False
kept = []
with oomph.watch(quiet=True) as watching:
    for step in range(200):
        kept.append(np.ones({size}))
        watching.step()
print(watching.report.summary, *watching.report.notes)
"""


def python(folder, *arguments):
    return subprocess.run([sys.executable, *arguments], cwd=folder, capture_output=True, text=True, timeout=120)


def oomph_on(system, folder, *arguments):
    return python(folder, "-c", LAUNCHER, system, *arguments)


@pytest.mark.parametrize(("size", "summary"), [(8192, "to `kept` each step"), (1, "No leak")])
def test_with_no_counters_a_variables_leak_is_still_found_and_the_rest_is_said_to_be_unseen(tmp_path, size, summary):
    (tmp_path / "job.py").write_text(JOB.format(size=size))
    said = python(tmp_path, "job.py").stdout
    assert summary in said
    assert "Only Linux gives the counters of RAM" in said


@pytest.mark.parametrize("verb", ["plan", "fit"])
def test_windows_refuses_a_dry_run_before_the_job_starts(tmp_path, verb):
    done = oomph_on("win32", tmp_path, verb, "--gpu", "t4", "--", sys.executable, "-c", "open('ran', 'w')")
    assert (done.returncode, done.stderr.splitlines()[0]) == (2, "oomph: A dry run does not work on Windows.")
    assert list(tmp_path.iterdir()) == []


def test_macos_refuses_a_dry_run_until_told_to_go_on_and_then_says_what_it_lacks(tmp_path):
    job = ("--gpu", "t4", "--format", "json", "--", sys.executable, "-c", "pass")
    done = oomph_on("darwin", tmp_path, "fit", *job)
    assert done.returncode == 2 and "--allow-unguarded" in done.stderr
    done = oomph_on("darwin", tmp_path, "fit", "--allow-unguarded", *job)
    assert "only Python's own writes and connections were held back" in " ".join(json.loads(done.stdout)["notes"])


def test_check_and_data_need_no_fork(tmp_path):
    for number in range(50):
        (tmp_path / f"{number}.py").write_text("x = 1\n")
        Image.linear_gradient("L").save(tmp_path / f"{number}.png")
    for verb, summary in (("check", "Nothing found in 50 files"), ("data", "No fault found in 50 files")):
        assert summary in oomph_on("win32", tmp_path, verb, ".", "--jobs", "2").stdout


def test_a_descriptors_path(tmp_path):
    with open(tmp_path / "open", "w") as file:
        assert linux.path_of(file.fileno()) == os.path.realpath(file.name)
