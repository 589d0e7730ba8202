"""No verb, format or recording gives a secret away. Every secret here holds FAKE."""

import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from oomph.cli import main
from oomph.model.edit import Edit, Splice, Text
from oomph.model.patches import hunks, patch_of
from tests.support import DATA, OOMPH, oomph, python_for

FORMATS = ("text", "json", "markdown", "html")
FLAGS = ["--token", "FAKE-flag-1", "--db", "postgresql://me:FAKEPASSWORD@db.invalid/runs"]
FAILS = """
import os, sys
LAB_KEY = "FAKE0123456789source"
def connect(password): raise MemoryError(f"no {sys.argv[2]} {sys.argv[4]} {os.environ['LAB_TOKEN']} {LAB_KEY}")
connect(password="FAKE-line-3")
"""
TRAINS = """
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--token"), parser.add_argument("--db"), parser.add_argument("--rows", type=int, default=4096)
rows = parser.parse_args().rows
model = torch.nn.Linear(64, 512)
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for _ in range(5):
    WANDB_API_KEY = "FAKE-beside"
    model(torch.randn(rows, 64)).square().mean().backward(); dict(password="FAKE-on-the-line")
    optimizer.step()
"""
LEAKS = """import torch
total = 0
for x in loader:
    {}
    loss = model(x)
    loss.backward()
    {}
    total += loss{}
    {}
    print(x)
    {}
"""
KEY = 'log(api_key="FAKE-key")'


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def said(*arguments):
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.stdout, done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("environment", ["main", "tf1"])
def test_a_recording_and_its_reports(environment):
    Path("job.py").write_text(FAILS)
    job = [python_for(environment), "job.py", *FLAGS]
    done = oomph("run", "--record", "night", "-o", "run.json", "--", *job, env={"LAB_TOKEN": "FAKE-env-2"})
    assert "no FAKE-flag-1 postgresql://me:FAKEPASSWORD@" in done.stderr  # the job's own output is left alone
    recorded = "".join(path.read_text() for path in Path("night").iterdir())
    assert "no *** postgresql://me:***@db.invalid/runs *** ***" in recorded and "FAKE" not in recorded
    assert "FAKE" not in Path("run.json").read_text()
    assert json.loads(Path("run.json").read_text())["run"]["command"][2:4] == ["--token", "***"]


@pytest.mark.parametrize("format", [*FORMATS, "perfetto"])
def test_a_recording_of_an_earlier_release_is_masked_when_shown(format):
    shutil.copytree(DATA / "recordings" / "format-1", "old")
    first, *rest = Path("old/run.jsonl").read_text().splitlines()
    run = json.loads(first)
    Path("old/run.jsonl").write_text("\n".join([json.dumps({**run, "command": run["command"] + FLAGS}), *rest, ""]))
    with next(Path("old").glob("process-*")).open("a") as file:
        print(json.dumps({"type": "exception", "step": 1, "text": "ValueError: bad FAKE-flag-1"}), file=file)
    shown = said("report", "old", "-v", "--format", format)
    assert "FAKE" not in shown and ("***" in shown or format in ("text", "markdown"))  # which show no command


def test_a_search_in_every_format_and_on_a_terminal():
    Path("job.py").write_text(TRAINS)
    fit = ["fit", "--device", "cpu", "--memory", "16MiB", "--vary=--rows"]
    job = ["--", sys.executable, "job.py", *FLAGS]
    done = oomph(*fit, "-o", "fit.json", *job)
    stored = Path("fit.json").read_text()
    assert "FAKE" not in stored + done.stderr and json.loads(stored)["change"]["command"][2:4] == ["--token", "***"]
    for format in FORMATS:
        assert "FAKE" not in said("report", "fit.json", "-v", "--format", format)
    assert "WANDB_API_KEY = &#34;***" in said("report", "fit.json", "--format", "html")

    reader, writer = pty.openpty()
    subprocess.run([*OOMPH, *fit, *job], stdout=writer, stderr=subprocess.DEVNULL, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(writer)
    assert " ".join(FLAGS) in shown and "FAKE" not in shown.replace(" ".join(FLAGS), "")


@pytest.mark.parametrize("ending", ["raise OSError(said)", "sys.exit(said)"])
def test_the_error_of_a_planned_job_in_a_shell(ending):
    Path("job.py").write_text(f"import os, sys\nsaid = 'no ' + os.environ['HF_TOKEN'] + ' ' + sys.argv[2]\n{ending}")
    script = f"HF_TOKEN=FAKE-env-2 {sys.executable} job.py {' '.join(FLAGS)}"
    done = oomph("plan", "--gpu", "t4", "--format", "json", "--", "bash", "-c", script)
    assert "no *** ***" in done.stdout and "FAKE" not in done.stdout + done.stderr


@pytest.mark.parametrize("format", FORMATS)
def test_a_pasted_log(format):
    Path("a.log").write_text(
        "+ python train.py --token FAKE-flag-1\nTraceback (most recent call last):\n"
        '  File "train.py", line 3, in <module>\n    load(name, token="FAKE-line-3").cuda()\n'
        "RuntimeError: as FAKE-flag-1, CUDA out of memory. Tried to allocate 2.00 GiB\n"
    )
    shown = said("explain", "a.log", "-v", "--format", format)
    assert "FAKE" not in shown and "load(name, token=" in shown


@pytest.mark.parametrize("format", [*FORMATS, "sarif"])
def test_checked_source(format):
    far = f"  # {'x' * 150} postgresql://me:FAKEPASSWORD{'D' * 40}@db.invalid"
    Path("a.py").write_text(LEAKS.format("", "", ' * scale(api_key="FAKE-key")' + far, "", ""))
    shown = said("check", "a.py", "-v", "--format", format)
    assert "FAKE" not in shown and "retained-graph" in shown


@pytest.mark.parametrize("place", [0, 1, 3, 4])
def test_a_patch_leaves_out_a_secret_and_applies(place):
    source = LEAKS.format(*(KEY if index == place else "" for index in range(5)))
    Path("a.py").write_text(source)
    done = oomph("check", "a.py", "--diff")
    assert "FAKE" not in done.stdout and "***" not in done.stdout and ("--unidiff-zero" in done.stderr) == (place == 3)
    for tool in (["patch", "-p1", "--fuzz=0"], ["git", "apply", *["--unidiff-zero"] * (place == 3)]):
        Path("a.py").write_text(source)
        subprocess.run(tool, input=done.stdout.encode(), check=True, capture_output=True)
        assert Path("a.py").read_text() == source.replace("+= loss", "+= loss.detach()")


def test_a_repair_on_a_secrets_line_is_made_and_not_shown():
    source = LEAKS.format("", "", f"; {KEY}", "", "")
    Path("a.py").write_text(source)
    done = oomph("check", "a.py", "--diff")
    assert not done.stdout and "the line holds a secret" in done.stderr
    assert "FAKE" not in said("check", "a.py", "--fix")
    assert Path("a.py").read_text() == source.replace("+= loss", "+= loss.detach()")


@pytest.mark.parametrize("line", ["password = FAKE", "who = FAKE-env-2"])
def test_an_edit_of_settings_leaves_out_a_secret(line, monkeypatch):
    monkeypatch.setenv("LAB_TOKEN", "FAKE-env-2")
    before = Text("a.ini", f"lr = 1\n{line}\nbatch = 64\nsteps = 3\n")
    diff = patch_of(Edit((Splice(before, before.contents.index("64"), before.contents.index("64") + 2, "32"),)))
    assert diff.splitlines()[2:] == ["@@ -3,2 +3,2 @@", "-batch = 64", "+batch = 32", " steps = 3"]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(kinds=st.lists(st.sampled_from(["kept", "kept", "kept", "hidden", "changed", "removed"]), max_size=16))
def test_hunks_apply_wherever_lines_are_hidden(kinds, tmp_path_factory):
    old = [f"{kind} {index}" for index, kind in enumerate(["kept", *kinds, "changed", *kinds])]
    new = [line.replace("changed", "new") for line in old if "removed" not in line]
    patch = "\n".join(["--- a", "+++ a", *hunks(old, new, [n for n, s in enumerate(old) if "hidden" in s], 3), ""])
    file = tmp_path_factory.mktemp("hunks") / "a"
    file.write_text("\n".join([*old, ""]))
    subprocess.run(["patch", "--fuzz=0", file], input=patch.encode(), check=True, capture_output=True)
    assert "hidden" not in patch and file.read_text().splitlines() == new
