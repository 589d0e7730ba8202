"""An .ipynb file in the place of a script."""

import json
import subprocess
import sys

import pytest

from oomph.launch.notebook import runnable
from oomph.model.errors import OomphError
from tests.notebooks.support import MODEL, cells_of, save
from tests.plan.conftest import planned
from tests.support import oomph

TRAINING = """%%time
for step in range(1000):
    loss = model(torch.randn(batch_size, 256, device="cuda")).mean()
    loss.backward()
    optimizer.step()"""
SCRIPT = """%%writefile train.py
import argparse, torch
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int)
model = torch.nn.Sequential(torch.nn.Linear(256, 8192), torch.nn.ReLU()).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for rows in torch.utils.data.DataLoader(torch.zeros(10**5, 1), parser.parse_args().batch_size):
    model(rows.cuda().expand(-1, 256)).mean().backward()
    optimizer.step()"""


def test_fit_names_the_cell_and_changes_it(tmp_path):
    setup = """!pip install -q absent-package && touch installed
import subprocess, sys
subprocess.check_call([sys.executable, "-m", "pip", "uninstall", "-y", "absent-package"])
%matplotlib inline
!nvidia-smi
found = !ls
assert {"installed", "train.ipynb"} <= set(found)"""
    cells = ["# A title", setup, MODEL, "%env ROWS=1\nbatch_size = 65536", TRAINING]
    path = save(tmp_path / "work" / "train.ipynb", *cells)
    options = ("--memory", "4GiB", "--vary", "batch_size", "--write", "--format", "json")
    done = oomph("fit", *options, "--", sys.executable, "work/train.ipynb", cwd=tmp_path)
    report = json.loads(done.stdout)
    site, fix = report["findings"][0]["site"], report["fix"]
    assert (site["file"], site["cell"], site["line"]) == ("work/train.ipynb", 5, 3)
    assert "left out `pip install` at work/train.ipynb, cell 2, line 1, `pip uninstall`" in " ".join(report["notes"])
    assert "train.ipynb:" not in done.stdout
    assert fix["verified"] and fix["command"] == ["oomph", "run", "--", sys.executable, "work/train.ipynb"]
    *same, edited, last = cells_of(path)
    assert (same, last) == (cells[:3], TRAINING) and edited != cells[3]
    assert f"+{edited.splitlines()[1]}\n" in fix["diff"] and fix["patch"].startswith("--- a/work/train.ipynb")
    assert [found.name for found in path.parent.iterdir()] == ["train.ipynb"]


def test_what_is_left_out_or_fails_rules_out_fits_and_a_cells_value_stays_alive(tmp_path):
    kept = "import torch\nfirst = torch.empty(2**28, device='cuda')\nfirst"
    again = "del first\nsecond = torch.empty(2**28, device='cuda')"
    cells = ("!absent-trainer --config a.yaml", "%%px\ntrain()", kept, again, "x = 1\nprint(undefined)")
    report = planned("--gpu", "t4", "--", sys.executable, save(tmp_path / "a.ipynb", *cells), cwd=tmp_path)
    assert report["verdict"] == "cannot-tell" and report["peak"]["tensor_bytes"] == 2 << 30
    failure, command, magic = report["plan"]["doubts"]
    assert "failed at a.ipynb, cell 5, line 2 with NameError" in failure
    assert "absent-trainer at a.ipynb, cell 1, line 1 ended with status 127" in command
    assert magic.startswith("%%px at a.ipynb, cell 2, line 1")


@pytest.mark.wide
def test_fit_changes_the_flag_on_a_shell_line(tmp_path):
    save(tmp_path / "a.ipynb", SCRIPT, "name = 'train'", "!python train.py \\\n  --batch-size 65536")
    done = oomph("fit", "--memory", "4GiB", "--format", "json", "--", sys.executable, "a.ipynb", cwd=tmp_path)
    fix = json.loads(done.stdout)["fix"]
    assert "-  --batch-size 65536\n+  --batch-size " in fix["diff"]
    subprocess.run(["patch", "-sp1"], input=fix["patch"].encode(), check=True, cwd=tmp_path)
    assert planned("--memory", "4GiB", "--", *fix["command"], cwd=tmp_path)["verdict"] == "fits"


def test_run_really_runs_the_cells(tmp_path):
    cells = (
        "%%writefile made.py\nimport sys\nword = sys.argv[1]",
        "%run made.py hello\n%env PLACE=world\n!echo {word} $word > one.txt\n!echo $PLACE > two.txt",
        "%%bash\ncat one.txt two.txt",
        "\nhuge = bytearray(2**60)",
    )
    save(tmp_path / "a.ipynb", *cells)
    done = oomph("run", "--record", "kept", "--", sys.executable, "a.ipynb", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "hello hello\nworld\n")
    assert 'a.ipynb", cell 4, line 2, in <module>\n    huge = ' in done.stderr
    assert " a.ipynb, cell 4, line 2 in <module>" in done.stderr
    assert "a.ipynb, cell 4, line 2" in oomph("report", "kept", cwd=tmp_path).stdout


@pytest.mark.parametrize(
    ("contents", "why"),
    [
        (None, "No such file"),
        ('{"cells": [', "as a notebook"),
        ('{"cells": [], "metadata": {"kernelspec": {"language": "R"}}}', "its kernel is not Python"),
    ],
)
def test_a_file_that_cannot_be_run_is_refused(tmp_path, contents, why):
    if contents:
        (tmp_path / "a.ipynb").write_text(contents)
    with pytest.raises(OomphError, match=why):
        runnable(("python", str(tmp_path / "a.ipynb")), str(tmp_path))
