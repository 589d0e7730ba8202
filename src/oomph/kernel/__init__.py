"""`%load_ext oomph`. It watches nothing while cells run, and looks only when one has run out of memory."""

import shlex
import sys
from typing import Any

import click

from oomph.cli.output import show_error, show_notice
from oomph.kernel import crash, planning
from oomph.kernel.errors import is_out_of_memory, last_error
from oomph.kernel.history import History
from oomph.model.errors import OomphError
from oomph.model.report import Report
from oomph.report import render

_USAGE = """%oomph plan --gpu t4   say whether the cells run so far fit that card
%oomph fit --gpu t4    find the change to a cell that makes them fit
%oomph free            free what the last error's traceback holds
With %%oomph, the rest of the cell is planned too, and not run. plan --help and fit --help list the options."""


class Extension:
    def __init__(self, shell: Any) -> None:
        self._shell, self._history = shell, History(shell)
        self._events = {"pre_run_cell": self._before_a_cell, "post_run_cell": self._after_a_cell}
        self._earlier_error = id(last_error())  # a reference would keep its traceback alive

    def load(self) -> None:
        for event, callback in self._events.items():
            self._shell.events.register(event, callback)
        self._shell.register_magic_function(lambda line, cell=None: self._magic(line), "line_cell", "oomph")
        if error := last_error():  # people reach for help after the crash
            self._history.note_failure(error)
            self._explain(error)

    def unload(self) -> None:
        for event, callback in self._events.items():
            self._shell.events.unregister(event, callback)

    def _before_a_cell(self, info: Any) -> None:
        self._earlier_error = id(last_error())
        self._history.before_a_cell(info)

    def _after_a_cell(self, result: Any) -> None:
        """In IPython 7, `%%time` shows its cell's error and does not pass it on."""
        self._history.after_a_cell(result)
        shown = last_error() if id(last_error()) != self._earlier_error and not result.error_before_exec else None
        if error := result.error_in_exec or shown:
            self._history.note_failure(error)
            self._explain(error)

    def _explain(self, error: BaseException) -> None:
        try:
            if is_out_of_memory(f"{type(error).__name__}: {error}"):
                self._show(crash.report_on(error, self._shell, self._history))
        except Exception as fault:  # a second traceback would bury the first
            show_notice(f"could not explain this error: {type(fault).__name__}: {fault}")

    def _magic(self, line: str) -> None:
        try:
            verb, *words = shlex.split(line, comments=True) or [""]
        except ValueError as error:
            show_notice(f"cannot read the options: {str(error).lower()}")
            return
        try:
            if verb == "free":
                print(crash.free(self._shell))
            elif verb in ("plan", "fit"):
                planning.answer(verb, words, self._shell, self._history, self._show)
            else:
                print(_USAGE, file=sys.stderr if verb else sys.stdout)
        except OomphError as error:
            show_error(error)
        except click.ClickException as error:
            show_notice(error.format_message())
        except click.exceptions.Exit:  # after --help
            pass

    def _show(self, report: Report, verbose: bool = False) -> None:
        """A terminal shows the text, and a notebook the page."""
        from oomph.report.html import to_frame

        forms = {"text/plain": render(report, "text", verbose=verbose), "text/html": to_frame(report)}
        self._shell.display_pub.publish(forms)


_loaded: list[Extension] = []


def load(shell: Any) -> None:
    _loaded.append(Extension(shell))
    _loaded[-1].load()


def unload() -> None:
    while _loaded:
        _loaded.pop().unload()
