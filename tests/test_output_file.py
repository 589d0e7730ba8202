"""`-o` replaces an earlier report, and never a script or a settings file."""

import os
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from oomph.cli import main
from tests.support import DATA, oomph

JOB = ["--", sys.executable, "-c", "open('ran', 'w')"]
PRECIOUS = {
    "model.py": "x",
    "notes.ipynb": "{}",
    "go.sh": "echo",
    "config.YAML": "- 1",
    "pyproject.toml": "[a]",
    "ds_config.json": '{"train_batch_size": 8}',
    "own.json": '// mine\n{"schema": 1}',
    "wide.json": '{"lr": 1}'.encode("utf-16"),
    "marked.json": '[\r\n{"lr": 1}]'.encode("utf-8-sig"),
    "requirements.txt": "torch\nnumpy\n",
    "args.txt": "--lr\n--batch-size=8\n",
    "hparams.txt": "lr: 0.1\nbatch = 8\n",
    ".env": "A",
    "train": "#!/bin/sh\necho\n",
    "launch": "python train.py --lr 1\n",
    "start": "nohup python train.py &\n",
    "sweep": "for seed in 1 2; do\n  python train.py --seed $seed\ndone\n",
    "train.job": "#SBATCH -N1\n./train\n",
    "best.pt": b"PK\3\4\0\0",
}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("name", PRECIOUS)
def test_a_users_file_is_kept(name):
    data = PRECIOUS[name] if isinstance(PRECIOUS[name], bytes) else PRECIOUS[name].encode()
    Path(name).write_bytes(data)
    done = run("gpus", "-o", name)
    assert (done.exit_code, Path(name).read_bytes()) == (2, data) and "would replace it" in done.stderr


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize(("name", "text"), [("model.py", "print('a')\n"), ("a.yaml", "model:\n  depth: 3\n")])
def test_also_through_a_link(link, name, text):
    Path(name).write_text(text)
    link(name, "report.txt")
    assert run("gpus", "-o", "report.txt").exit_code == 2 and Path(name).read_text() == text


@pytest.mark.parametrize(
    "arguments",
    [
        ["explain", "--example"],
        ["run", *JOB],
        ["plan", "--gpu", "t4", *JOB],
        ["fit", "--gpu", "t4", *JOB],
        ["check", "other.py"],
        ["check", "other.py", "--diff"],
        ["data", "a.npy"],
        ["report", DATA / "recordings" / "format-1", "--format", "perfetto"],
    ],
)
def test_every_verb_refuses_before_it_starts(arguments):
    for name in ("model.py", "other.py", "a.npy"):
        Path(name).write_text("n = 1")
    done = oomph(arguments[0], "-o", "model.py", *arguments[1:])
    assert (done.returncode, done.stderr.splitlines()[0]) == (
        2,
        "oomph: model.py is a script, and the report would replace it.",
    )
    assert Path("model.py").read_text() == "n = 1" and not Path("ran").exists()


def test_settings_that_the_job_writes_meanwhile_are_kept():
    done = oomph(
        "run", "-o", "args.json", "--", sys.executable, "-c", """open('args' + '.json', 'w').write('{"a": 1}')"""
    )
    assert (done.returncode, Path("args.json").read_text()) == (0, '{"a": 1}') and '"verdict"' in done.stderr


@pytest.mark.parametrize("format", ["text", "json", "markdown", "html"])
def test_an_earlier_report_is_replaced(format):
    Path("out").write_text("an old note")
    for stored in sorted((DATA / "reports").iterdir()):
        assert run("report", stored, "--format", format, "-o", "out").exit_code != 2
    assert run("gpus", "-o", "out").exit_code == 0 and "T4" in Path("out").read_text()


def test_an_earlier_trace_patch_or_sarif_is_replaced():
    Path("a.py").write_text("import torch\nn = 0\nfor x in xs:\n    loss = f(x)\n    loss.backward()\n    n += loss\n")
    trace = ["report", DATA / "recordings" / "format-1", "--format", "perfetto"]
    for arguments in (trace, ["check", "a.py", "--diff"], ["check", "a.py", "--format", "sarif"], ["gpus"]):
        assert run(*arguments, "-o", "out").exit_code != 2 and Path("out").read_text()
    assert run("gpus", "-o", os.devnull).exit_code == 0
