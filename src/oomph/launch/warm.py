"""Dry runs that differ only in the script's arguments, as forks of one process that has done its imports.

The other end is probe/knobs/server.py, which decides whether that is safe. Any other run is a plain one.
"""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from oomph.launch import linux
from oomph.launch.dry_run import Options, Stage, dry_run, staged
from oomph.launch.experiment import Experiment
from oomph.model.device import Device
from oomph.model.dry_run import DryRun

_POLL_SECONDS = 0.02
_JOBS_OWN = ("files", "tmp")  # in the scratch folder


class WarmRuns(ExitStack):
    """The first run starts the server."""

    def __init__(self, may_fork: bool) -> None:
        super().__init__()
        self._may_start = may_fork
        self._server: _Server | None = None

    def run(
        self,
        command: tuple[str, ...],
        card: Device,
        options: Options,
        say: Callable[[str], None],
        experiment: Experiment,
    ) -> DryRun:
        may_start, self._may_start = self._may_start, False
        if may_start and not linux.is_here():
            linux.refuse_windows()
            say("only on Linux do trials share the job's imports, so each will take longer here")
            may_start = False
        if may_start and not options.allow_write and os.path.basename(command[0]).startswith("python"):
            # Between trials the job's files are put back, which an overlay that is mounted does not allow.
            stage = self.enter_context(staged(card, options, prefers_filter=True))
            self._server = _Server(stage, command, experiment)
            self.callback(self._server.close)
        elif not (self._server and self._server.takes(command, card, options, experiment)):
            return dry_run(command, card, options, say, experiment)
        run = self._server.run(command, say, experiment)
        # A fork that did no work leaves no record, and one that crashed may have done so for being a fork.
        is_suspect = self._server.has_forked and not run.stopped_because and (not run.records or run.status < 0)
        is_suspect = is_suspect or bool(run.guard_stopped)  # namespaces may allow what the filter did not
        return dry_run(command, card, options, say, experiment) if is_suspect else run


class _Server:
    """While a fork runs, this stands for it as a `Child`. If the job never forks, it stands for the job."""

    def __init__(self, stage: Stage, command: tuple[str, ...], experiment: Experiment) -> None:
        self._stage, self._command, self._folder = stage, command, Path(stage.guard.scratch, "server")
        self._folder.mkdir()
        self.process = stage.start(command, experiment, serves={"folder": str(self._folder)})
        self.pid, self.has_forked = self.process.pid, False
        self._prefix: tuple[str, ...] = ()  # what comes before the script's own arguments
        self._status: int | None = None
        self._closed_with: int | None = None

    def takes(self, command: tuple[str, ...], card: Device, options: Options, experiment: Experiment) -> bool:
        is_plain = not (experiment.changes or experiment.files or experiment.environment)
        is_same = (card, options) == (self._stage.card, self._stage.options)
        is_serving = bool(self._prefix) and self.process.poll() is None
        return is_plain and is_same and is_serving and command[: len(self._prefix)] == self._prefix

    def run(self, command: tuple[str, ...], say: Callable[[str], None], experiment: Experiment) -> DryRun:
        if self.has_forked:
            self._stage.clear()
            for name in _JOBS_OWN:
                shutil.rmtree(self._stage.guard.scratch / name)
                shutil.copytree(self._folder / name, self._stage.guard.scratch / name, symlinks=True)
            self._request(command[len(self._prefix) :])
        run = self._stage.finish(command, self, say, experiment)
        if run.stopped_because:
            self.close()
        return run

    def close(self) -> int:
        if self._closed_with is None:  # only once, since its number may then be given to another process
            self._closed_with = self.process.end()
        return self._closed_with

    def _request(self, arguments: tuple[str, ...]) -> None:
        self._status, self.has_forked = None, True
        (self._folder / "request.part").write_text(json.dumps(arguments))
        (self._folder / "request.part").rename(self._folder / "request")

    def _begin(self) -> None:
        arguments = tuple(json.loads((self._folder / "ready").read_text()))
        count = len(self._command) - len(arguments)
        with suppress(OSError):  # what the job has made so far may not be such as can be copied
            for name in _JOBS_OWN:
                shutil.copytree(self._stage.guard.scratch / name, self._folder / name, symlinks=True)
            self._prefix = self._command[:count] if count > 1 and self._command[count:] == arguments else ()
        self._request(arguments)

    def poll(self) -> int | None:
        ended = self._folder / "ended"
        if not self.has_forked and (self._folder / "ready").exists():
            self._begin()
        elif ended.exists():
            group, self._status = json.loads(ended.read_text())
            ended.unlink()
            with suppress(OSError):  # what the fork left running
                os.killpg(group, signal.SIGKILL)
        return self.process.poll() if self._status is None else self._status

    def wait(self, timeout: float) -> int:
        deadline = time.monotonic() + timeout
        while (status := self.poll()) is None:
            if time.monotonic() > deadline:
                raise subprocess.TimeoutExpired(self._command, timeout)
            time.sleep(_POLL_SECONDS)
        return status

    def end(self) -> int:
        return self.close() if self._status is None else self._status
