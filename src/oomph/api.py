"""Watching from inside Python: a notebook cell, a script or a test."""

import sys
from collections.abc import Callable
from contextlib import ExitStack
from types import TracebackType

from msgspec.structs import asdict

from oomph import probe
from oomph.launch.monitor import Monitor
from oomph.model.report import Report
from oomph.probe.core import endings
from oomph.probe.core.census import Measurer
from oomph.probe.core.watcher import MANUAL
from oomph.recording.writer import new_recording
from oomph.report import render
from oomph.verbs.report import report


class ShownReport(Report, frozen=True):
    """A report that a notebook shows as its page."""

    def _repr_html_(self) -> str:
        from oomph.report.html import to_frame

        return to_frame(self)


def _shown_report(folder: str) -> ShownReport:
    return ShownReport(**asdict(report(folder, "run")))


class Watch:
    """What `with oomph.watch() as w:` gives. After the block, `w.report` has the fields of the JSON report."""

    def __init__(self, record: str | None, quiet: bool) -> None:
        self.report: Report | None = None
        self.measurers: list[tuple[type, Measurer]] = []  # for the tensors of each framework that is imported
        self._record, self._quiet = record, quiet
        self._watcher: probe.Watcher | None = None

    def __enter__(self) -> "Watch":
        self._cleanup = ExitStack()
        try:
            self._folder = self._cleanup.enter_context(new_recording(self._record))
            self._monitor = Monitor(self._folder, ())
        except OSError as error:
            self._cleanup.close()
            print(f"oomph: cannot record, so this runs unwatched: {error.strerror}", file=sys.stderr)
            return self
        self._watcher = probe.start(self._folder)
        self.measurers = self._watcher.growth.measurers
        return self

    def step(self) -> None:
        """Marks the end of a step, for a loop whose steps oomph does not find by itself."""
        if self._watcher:
            self._watcher.hooks.guarded("marked steps", self._watcher.tick)(MANUAL, "marked steps")

    def note(self, error: BaseException) -> None:
        """Takes an error that was caught, or raised before the block, as the one that ended the job."""
        if self._watcher:
            self._watcher.hooks.guarded("exceptions", endings.record_exception)(self._watcher, error)

    def __exit__(self, kind: object, error: BaseException | None, trace: TracebackType | None) -> None:
        if error:
            self.note(error)
        watcher, self._watcher = self._watcher, None
        if watcher is None:
            return
        with self._cleanup:
            watcher.hooks.guarded("the last sample", endings.record_end)(watcher)
            watcher.hooks.attempt("the ending", self._monitor.finish, 1 if error else 0)
            watcher.hooks.remove()
            self.report = watcher.hooks.attempt("the report", _shown_report, self._folder)
        if self.report and not self._quiet:
            print(render(self.report, "text"), end="", file=sys.stderr)


def watch(*, record: str | None = None, quiet: bool = False) -> Watch:
    """Watches the training inside a `with` block, and prints the report to standard error at its end."""
    return Watch(record, quiet)


def assert_no_leak(step: Callable[[], object], *, steps: int = 100) -> None:
    """Calls `step` that many times, and raises AssertionError with the report if memory grows with each call."""
    __tracebackhide__ = True
    if steps < 20:
        raise ValueError(f"A leak takes about 20 steps to show, and steps is {steps}.")
    with watch(quiet=True) as watching:
        for _ in range(steps):
            step()
            watching.step()
    made = watching.report
    if made is None:
        raise AssertionError("oomph could not watch the step; its notice on standard error says why.")
    if made.verdict == "cannot-tell" or any(finding.slug != "non-finite" for finding in made.findings):
        raise AssertionError(render(made, "text"))
