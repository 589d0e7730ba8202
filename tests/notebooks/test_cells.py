"""A notebook as one text, and the way back. Nothing runs."""

import ast
import json
import subprocess

import pytest

from oomph import stacks
from oomph.files.joined import as_script, cells_in, open_notebook, places_in
from oomph.model.command import Command
from oomph.model.edit import Edit, Splice, read_text
from oomph.model.errors import OomphError
from oomph.model.job import Job, Training
from oomph.model.knob import Setting
from oomph.model.patches import UnpatchableError, fix_by, patch_of
from oomph.model.report import Fix
from oomph.verbs.write import write
from tests.notebooks.support import cells_of, save

ODD_CELLS = (
    "# Title",
    "%%capture\n!pip install a \\\n  b\nfiles = !ls 'é'\nmodel?",
    "",
    "from __future__ import annotations\nx = (5\n% 2)\ntext = '''\n!not a command\n'''",
    "  indented = 1\n  if indented:\n      %cd ..",
    "%%bash\nfor i in 1 2; do echo $i; done",
    "def broken(:\n    pass",
    "%time fit(batch_size=64)\r\nlast = 1",
)


def test_each_line_of_python_keeps_its_cell_its_number_and_its_columns(tmp_path):
    joined = open_notebook(str(save(tmp_path / "a.ipynb", *ODD_CELLS))).joined
    script, places = as_script(joined), places_in(joined)
    compile(script, "a.ipynb", "exec")
    nodes = list(ast.walk(ast.parse(script)))
    names = {node.id: places[node.lineno] for node in nodes if isinstance(node, ast.Name)}
    assert (names["files"], names["text"], names["indented"], names["last"]) == ((2, 4), (4, 4), (5, 2), (8, 2))
    assert names["SyntaxError"] == (7, 1)
    keyword = next(node for node in nodes if isinstance(node, ast.keyword))
    assert joined.split("\n")[keyword.lineno - 1][keyword.col_offset : keyword.end_col_offset] == "batch_size=64"
    assert ".system('pip install a    b')" in script and "\n!not a command\n" in script and "\n% 2)" in script


def test_a_future_import_may_follow_other_lines():
    assert "SyntaxError" not in as_script("#<oomph cell 1>\n%matplotlib inline\nfrom __future__ import division\n")


def halving(path):
    text = read_text(str(path))
    at = text.contents.index("64")
    return Edit((Splice(text, at, at + 2, "32"),))


@pytest.mark.parametrize("as_lists", [True, False])
def test_a_fix_reads_by_cell_and_patches_only_that_cell(tmp_path, monkeypatch, as_lists):
    monkeypatch.chdir(tmp_path)
    path = save(tmp_path / "a.ipynb", *ODD_CELLS, as_lists=as_lists)
    original, edit = path.read_bytes(), halving(path)
    fix = fix_by(edit, Fix("", patch_of(edit), (), "same", True))
    assert fix.diff.startswith("--- a.ipynb, cell 8\n") and "\n+%time fit(batch_size=32)" in fix.diff
    subprocess.run(["patch", "-sp1"], input=fix.patch.encode(), check=True)
    assert path.read_bytes() == original.replace(b"=64", b"=32")
    with pytest.raises(OomphError, match="changed since"):
        write(edit)
    path.write_bytes(original)
    assert write(edit) == ["a.ipynb"] and cells_of(path) == [cell.replace("64", "32") for cell in ODD_CELLS]


def test_no_fix_quotes_a_secret(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    token = "hf_" + "aB3x" * 9
    edit = halving(save(tmp_path / "a.ipynb", f"login('{token}')\nrows = 64", as_lists=False))
    fix = fix_by(edit, Fix("", patch_of(edit), (), "same", True))
    assert fix.patch is None and "+rows = 32" in fix.diff and token not in fix.diff
    with pytest.raises(UnpatchableError, match="cell 1 holds a secret"):
        patch_of(halving(save(tmp_path / "b.ipynb", f"train(64, token='{token}')")))


@pytest.mark.parametrize(
    ("words", "is_run"),
    [
        ("a.ipynb", True),
        ("env A=1 /usr/bin/python3.12 -u a.ipynb", True),
        ("python -m torch.distributed.run --nproc-per-node 2 a.ipynb", True),
        ("accelerate launch a.ipynb", True),
        ("python convert.py a.ipynb", False),
        ("python -m papermill a.ipynb b.ipynb", False),
        ("jupyter execute a.ipynb", False),
    ],
)
def test_a_notebook_is_run_only_where_a_script_would_be(words, is_run):
    assert Command.read(words.split()).notebook == ("a.ipynb" if is_run else None)


def test_a_variable_is_set_in_the_first_cell_of_python_and_a_kernel_gets_no_remedy_from_outside(tmp_path):
    path = save(tmp_path / "a.ipynb", "%%bash\nls", "%%time\nimport torch")
    known = {"stacks": ("torch",), "versions": {"torch": "2.4"}, "training": Training(blocks=("layers.*",))}
    job = Job(command=("python", str(path)), **known)
    (cells,) = stacks.edit(job, Setting.GROWING_ALLOCATOR, True).files.values()
    assert cells_in(cells.contents)[2] == "%%time\n%env PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\nimport torch"
    assert stacks.edit(job, Setting.CHECKPOINTING, True).remedies
    path.write_text(json.dumps({**json.loads(path.read_bytes()), "metadata": {"oomph_kernel_folder": "."}}))
    assert stacks.edit(job, Setting.CHECKPOINTING, True) is None
