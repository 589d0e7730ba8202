"""Puts a script that runs a notebook's cells in the place of that notebook in a command."""

import json
import os
from pathlib import Path

from oomph.files.joined import NotebookFile, as_script, open_notebook
from oomph.launch.environment import BOOT
from oomph.model.command import Command
from oomph.model.errors import OomphError

_RUNNER = os.path.join(BOOT, "run_notebook.py")


def runnable(job: tuple[str, ...], scratch: str, joined: str | None = None) -> tuple[str, ...]:
    """`joined` has cells to run in place of the notebook's own. Any other command is left as it is."""
    word = Command(job).notebook
    if word is None:
        return job
    notebook = _opened(word)
    cells = {"path": notebook.path, "folder": notebook.folder, "source": as_script(joined or notebook.joined)}
    Path(scratch, "cells").write_text(json.dumps(cells))
    at = job.index(word)
    return (*job[:at], _RUNNER, os.path.join(scratch, "cells"), *job[at + 1 :])


def _opened(path: str) -> NotebookFile:
    try:
        return open_notebook(path)
    except OSError as error:
        raise OomphError(f"Cannot read {path}: {error.strerror}.", "Check the notebook's name.") from None
    except (ValueError, RecursionError) as error:
        hint = "Open it in Jupyter and save it again, or download it as .ipynb."
        raise OomphError(f"Cannot run {path} as a notebook: {error}.", hint) from None
