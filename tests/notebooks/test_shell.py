"""What stands in for IPython when a saved notebook runs. No framework is used."""

import os
import sys

import pytest

from oomph.files.magics import as_python
from oomph.probe.core.notebook import Shell, execute
from tests.notebooks.support import save
from tests.plan.conftest import planned


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs cells, and gives the name of the folder that they end in."""
    (tmp_path / "top" / "My Drive" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "top")
    shell = Shell({"get_ipython": lambda: shell})

    def running(*cells):
        execute(shell.compiled("\n".join(map(as_python, cells)), "a.ipynb", lambda tree: None), shell.user_ns)
        return os.path.basename(os.getcwd())

    return running


def test_the_folder_changes_as_in_ipython(run):
    for words in ("My\\ Drive", "'My Drive'", "-q My Drive", '"My Drive"/data/..'):
        assert (run(f"%cd {words}"), run("%cd -")) == ("My Drive", "top")
    assert run("%pushd My\\ Drive", "%pushd data") == "data"
    assert (run("%popd"), run("%popd"), run("%cd absent"), run("%cd -1")) == ("My Drive", "top", "top", "My Drive")
    for line in ("%popd", "%cd -b mark", "%cd 'open"):
        with pytest.raises(ValueError):
            run(line)


def test_a_magic_alone_in_its_cell_needs_no_mark_unless_a_variable_has_its_name(run, capfd):
    assert run('cd "My Drive"', "pwd", "ls", "\nls -la\n", "cd data/") == "data"
    assert capfd.readouterr().out.count("data") == 2
    assert run("cd /") == ""
    run("ls  = la = 1", "ls -la  # a difference", "ls += 1", "ls", "assert ls == 2")
    assert not capfd.readouterr().out


def test_a_cell_may_await_and_one_that_cannot_be_compiled_fails_in_its_turn(run, capsys):
    with pytest.raises(SyntaxError, match="outside function"):
        run("import asyncio", "word = await asyncio.sleep(0, 'late')", "print(word)", "return")
    assert capsys.readouterr().out == "late\n"


def test_a_dry_run_awaits(tmp_path):
    path = save(tmp_path / "a.ipynb", "import asyncio", "rows = await asyncio.sleep(0, 0)", "1 / rows")
    report = planned("--gpu", "t4", "--", sys.executable, path, cwd=tmp_path)
    assert "cell 3, line 1 with ZeroDivisionError" in report["plan"]["doubts"][0]
