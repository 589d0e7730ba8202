"""Which of a kernel's cells are planned, and what is offered in their place. The shell runs in this process."""

import sys

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from oomph.kernel import Extension, planning
from oomph.model.edit import Edit, Splice, read_text

TRAIN = "def train():\n    raise RuntimeError('cuDNN error: CUDNN_STATUS_NOT_INITIALIZED')"


class Session:
    def __init__(self, shell):
        self.shell, extension = shell, Extension(shell)
        self.history = extension._history
        extension.load()

    def replay(self, *cells, skipped=()):
        for cell in cells:
            self.shell.run_cell(cell, store_history=True)
        return self.history.to_run_again(skipped)


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    for name in ("last_value", "last_traceback", "last_type", "last_exc"):
        vars(sys).pop(name, None)  # the extension would explain another test's error
    shell = InteractiveShell.instance(
        config=Config(HistoryManager={"hist_file": ":memory:"}), ipython_dir=str(tmp_path)
    )
    shell.InteractiveTB.set_mode("Plain")
    yield Session(shell)
    InteractiveShell.clear_instance()


def test_a_statement_that_is_cut_is_a_doubt_until_it_is_skipped_or_has_run(session):
    cells, _, (doubt,) = session.replay(TRAIN, "rows = 8\ntrain()")
    assert cells[2] == "rows = 8" and doubt.startswith("In[2], line 2 failed with RuntimeError") and "--skip 2" in doubt
    assert not session.replay(skipped=[2]).doubts
    assert not session.replay("train = int", "rows = 8\ntrain()").doubts
    assert session.replay(TRAIN, "rows = 8\ntrain()").doubts


@pytest.mark.parametrize(
    ("cell", "is_in_doubt"),
    [
        ("print(typo)", False),
        ("import absent_package", False),
        ("def broken(:", False),
        ("def train():\n    typo\ntrain()", True),
        ("def train():\n    import absent_package\ntrain()", True),
        ("for step in range(9):\n    typo", True),
        ("try:\n    raise MemoryError\nexcept MemoryError:\n    raise ValueError", False),
        ("time int()", True),
    ],
)
def test_only_a_slip_or_a_cell_that_counts_whole_leaves_no_doubt(session, cell, is_in_doubt):
    assert bool(session.replay(cell).doubts) == is_in_doubt


def test_a_timed_lines_error_is_its_own_cells(session):
    cells, _, doubts = session.replay(
        "%%time\na = 1\nb = 2", "c = 3\n%time d = 1 / 0", "%%time\ne = 1\n%time f = 1 / 0"
    )
    assert cells == {1: "%%time\na = 1\nb = 2", 2: "c = 3", 3: "%%time\ne = 1"}
    assert [doubt[:13] for doubt in doubts] == ["In[2], line 2", "In[3], line 3"]


def test_the_cell_that_is_offered_keeps_its_tail_and_its_magic(session, tmp_path):
    cells, tails, _ = session.replay("%%time\nrows = 64\nprint(typo)\nlast = 1")
    planning._save(cells, str(tmp_path / "a.ipynb"), str(tmp_path))
    text = read_text(str(tmp_path / "a.ipynb"))
    at = text.contents.index("64")
    planning._write(Edit((Splice(text, at, at + 2, "32"),)), tails, session.shell)
    assert session.shell.rl_next_input == "%%time\n# in place of In[1]\nrows = 32\nprint(typo)\nlast = 1"


def test_the_doubt_reaches_the_plan(session):
    reports = []
    session.replay(TRAIN, "train()")
    planning.answer("plan", ["--gpu", "t4"], session.shell, session.history, lambda report, _: reports.append(report))
    assert any(doubt.startswith("In[2], line 1 failed") for doubt in reports[0].plan.doubts)
