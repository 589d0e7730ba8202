"""`%oomph plan` and `%oomph fit`: the commands of those names, on a notebook made from the kernel's history."""

import dataclasses
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from msgspec.structs import replace

from oomph import cli
from oomph.cli.output import show_notice
from oomph.cli.plan import request_of
from oomph.files.joined import changed_cells, is_notebook
from oomph.files.magics import CELL_MAGIC
from oomph.kernel.history import History
from oomph.model.edit import Edit
from oomph.model.errors import OomphError
from oomph.model.fit import FitReport
from oomph.model.plan import PlanReport
from oomph.model.report import Report
from oomph.model.words import listed
from oomph.verbs import fit, plan
from oomph.verbs.cells import with_parts_replaced
from oomph.verbs.write import write

_NOT_IN_A_NOTEBOOK = ("command", "output", "format", "show_output")
_SKIP = click.Option(["--skip"], type=int, multiple=True, metavar="N", help="Leave out the cell that ran as In[N].")
_MOST_LISTED = 30


def answer(verb: str, words: list[str], shell: Any, history: History, show: Callable[[Report, bool], None]) -> None:
    with _command(verb).make_context(f"%oomph {verb}", words) as context, tempfile.TemporaryDirectory() as folder:
        given, path = context.params, os.path.join(os.path.realpath(folder), "cells.ipynb")
        cells, tails, doubts = history.to_run_again(given["skip"])
        if not cells:
            hint = f"Run those that set the job up, and put %%oomph {verb} at the top of the one that trains."
            raise OomphError(f"{doubts[0]}." if doubts else "No cell has run yet.", hint)
        _save(cells, path, shell.starting_dir)
        request, edit = request_of({**given, "command": (sys.executable, path), "show_output": False}), None
        request = dataclasses.replace(request, gaps=doubts)
        report: PlanReport | FitReport
        if verb == "plan":
            report = plan.plan(request, show_notice, not given["no_fix"], given["price"])
        else:
            limits = fit.Limits(given["vary"], given["same_results"], given["time_limit"])
            result = fit.fit(request, limits, show_notice)
            report, edit = result.report, result.edit
    show(_for_the_kernel(report, path, cells, given["skip"]), given["verbose"])
    if given.get("write"):
        _write(edit or Edit(), tails, shell)


def _command(verb: str) -> click.Command:
    original = cli.main.get_command(click.Context(cli.main), verb)
    assert original
    parameters = [parameter for parameter in original.params if parameter.name not in _NOT_IN_A_NOTEBOOK]
    return click.Command(verb, params=[*parameters, _SKIP], help=original.short_help)


def _save(cells: dict[int, str], path: str, folder: str) -> None:
    listing = [{"cell_type": "code", "execution_count": count, "source": code} for count, code in cells.items()]
    Path(path).write_text(json.dumps({"cells": listing, "metadata": {"oomph_kernel_folder": folder}}))


def _for_the_kernel(report: Report, path: str, cells: dict[int, str], skipped: tuple[int, ...]) -> Report:
    """No command is left that names the notebook, which is gone."""
    skips = "".join(f" --skip {count}" for count in skipped)
    command = re.compile(rf"oomph (plan|fit)\b(.*?) -- .*{re.escape(shlex.quote(path))}")

    def without_the_file(part: object) -> object:
        if isinstance(part, tuple) and path in part:
            return ()
        return command.sub(rf"%oomph \1\2{skips}", part) if isinstance(part, str) else None

    report = with_parts_replaced(report, without_the_file)
    if report.fix and report.fix.diff:
        report = replace(report, fix=replace(report.fix, patch=None))
    names = listed((f"In[{count}]" for count in cells), _MOST_LISTED)
    return replace(report, notes=(f"Planned as a fresh run of {names}. --skip N leaves one out.", *report.notes))


def _write(edit: Edit, tails: dict[int, str], shell: Any) -> None:
    """A kernel cannot change a cell, but it can offer a new one."""
    for before, after in edit.files.items():
        if is_notebook(before.path):
            cells = changed_cells(before.contents, after.contents)
            shell.set_next_input("\n\n".join(_labelled(code + tails[count], count) for count, code in cells.items()))
    names = write(Edit(tuple(splice for splice in edit.splices if not is_notebook(splice.text.path))))
    if names or not edit.files:
        show_notice(f"changed {', '.join(names)}" if names else "there is no fix, so nothing was changed")


def _labelled(code: str, count: int) -> str:
    """A cell magic has to stay first."""
    magic, label = CELL_MAGIC.match(code), f"# in place of In[{count}]"
    return f"{magic[0]}\n{label}{code[magic.end() :]}" if magic else f"{label}\n{code}"
