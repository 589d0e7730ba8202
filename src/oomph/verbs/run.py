"""`oomph run`: runs a command under watch. Whatever goes wrong with the watching, the job runs."""

import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack

from oomph.launch.changes import apply_setting, read_remedies
from oomph.launch.child import run_child
from oomph.launch.environment import as_typed, with_probe
from oomph.launch.monitor import Monitor
from oomph.launch.notebook import runnable
from oomph.model.command import Command
from oomph.model.errors import OomphError
from oomph.model.events import Change
from oomph.model.report import Report
from oomph.recording.reader import Reader
from oomph.recording.writer import append, new_recording
from oomph.verbs.cells import CellNames

_SHORTEST_WAIT_SECONDS = 1.0
_MOST_TIME_SHARE = 0.005

Say = Callable[[str], None]


def run(
    command: tuple[str, ...], record: str | None, find_nan: int | None, say: Say, remedies: tuple[str, ...] = ()
) -> tuple[int, Report | None]:
    """The command's status, and the report if one could be made. `say` gets one-line notices as they come."""
    command, changes = as_typed(command), read_remedies(remedies)
    names, job = CellNames(command), command
    with ExitStack() as cleanup:
        if Command(command).notebook:
            job = runnable(command, cleanup.enter_context(tempfile.TemporaryDirectory(prefix="oomph-")))
        try:
            folder = cleanup.enter_context(new_recording(record))
            watch = _Watch(folder, command, names.saying(say))
            for name, argument in changes.items():
                append(folder, Change(name, "asked", argument or ""))
        except OSError as error:
            say(f"cannot record, so the job runs unwatched: {error.strerror}")
            variables = with_probe(apply_setting(changes)) if changes or job != command else None
            return run_child(job, variables, lambda pid: 3600), None
        settings = {"OOMPH_RECORDING": folder, "OOMPH_TRACE_FROM": str(find_nan or ""), **apply_setting(changes)}
        status = run_child(job, with_probe(settings), watch.poll)
        return status, names.within(watch.finish(status))


class _Watch:
    def __init__(self, folder: str, command: tuple[str, ...], say: Say) -> None:
        self._folder, self._command, self._say = folder, command, say
        self._monitor = Monitor(folder, command)
        self._reader = Reader(folder)
        self._told: set[object] = set()
        self._is_working = True

    def poll(self, pid: int) -> float:
        from oomph.doctor.live import live_findings  # not before the job has started

        start = time.process_time()
        try:
            if self._is_working:
                self._monitor.measure(pid)
                for case, finding in live_findings(self._reader.read()):
                    growth = case.symptom.growth
                    key = (finding.slug, finding.site if growth else None)
                    if key not in self._told:
                        self._told.add(key)
                        forecasts = [line for line in finding.evidence if "near step" in line]
                        self._say(" ".join([f"{finding.headline}.", *(forecasts if growth else finding.evidence[:1])]))
        except Exception as error:
            self._is_working = False
            self._say(f"no more notices, and the job goes on: {_why(error)}")
        return max(_SHORTEST_WAIT_SECONDS, (time.process_time() - start) / _MOST_TIME_SHARE)

    def finish(self, status: int) -> Report | None:
        from oomph.doctor.live.applied import changes_not_made
        from oomph.verbs.report import report

        try:
            self._monitor.finish(status)
        except OSError as error:
            self._say(f"could not record how the job ended: {error.strerror}")
        try:
            for note in changes_not_made(self._reader.read()):
                self._say(note)
            return report(self._folder, "run", self._command)
        except Exception as error:
            self._say(f"no report: {_why(error)}")
            return None


def _why(error: Exception) -> str:
    return error.message if isinstance(error, OomphError) else f"{type(error).__name__}: {error}"
