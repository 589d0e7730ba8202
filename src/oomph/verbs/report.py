"""`oomph report`: a recording, a stored report or a PyTorch snapshot in; a report out."""

import io
import os
from functools import partial

from msgspec.structs import replace

from oomph.doctor.live import report_on
from oomph.logs import read_log
from oomph.model.command import Command
from oomph.model.errors import OomphError
from oomph.model.events import Exit
from oomph.model.evidence import Evidence
from oomph.model.job import Training
from oomph.model.knob import Knob
from oomph.model.recording import Recording
from oomph.model.report import Report
from oomph.recording.reader import Reader
from oomph.verbs.cells import CellNames


def report(path: str, command: str = "report", typed: tuple[str, ...] = ()) -> Report:
    """`typed` is the job's command with its secrets, which a recording lacks and a terminal shows."""
    if _is_recording(path):
        recording = Reader(path).read()
        if not typed:
            return _cell_names(recording).within(report_on(recording, read_error, command))
        recording = replace(recording, run=replace(recording.run, command=typed))
        return report_on(recording, read_error, command, _knobs_in(recording))
    try:
        return _from_file(path)
    except OSError as error:
        raise OomphError(f"Cannot read {path}: {error.strerror}.", "Check the file's permissions.") from None


def _cell_names(recording: Recording) -> CellNames:
    """A notebook that was saved since the run may have other cells."""
    run, word = recording.run, Command.read(recording.run.command).notebook
    path = os.path.join(run.folder, word or "")
    return CellNames([path] if word and os.path.isfile(path) and os.path.getmtime(path) <= run.time else [])


def _knobs_in(recording: Recording) -> tuple[Knob, ...]:
    """Only just after the run, while its files are as it read them, and only if it failed."""
    from oomph.settings import knobs_of

    ending = recording.launcher.last(Exit)
    return knobs_of(recording.run.command, recording.discoveries, Training()) if ending and ending.status else ()


def recording_at(path: str) -> Recording:
    if not _is_recording(path):
        raise OomphError(f"{path} is not a recording, and only those have a trace.", "Use --format html for it.")
    return Reader(path).read()


def comparison(path: str, against: str, max_growth: str | None) -> Report:
    from oomph.doctor.comparison import compare, parse_threshold

    threshold = None if max_growth is None else parse_threshold(max_growth)
    return compare(report(against), report(path), (against, path), threshold)


def _is_recording(path: str) -> bool:
    return path.endswith(".jsonl") or not os.path.isfile(path)


def _from_file(path: str) -> Report:
    from oomph.doctor import snapshot
    from oomph.recording.snapshot import is_pickle, read_snapshot
    from oomph.recording.source import read_lines
    from oomph.recording.stored import read_report

    with open(path, "rb") as file:
        if not is_pickle(file.read(2)):
            return read_report(path)
    # A snapshot has no text of its lines, so they are taken only from files that are older than it.
    return snapshot.report_on(read_snapshot(path), partial(read_lines, unchanged_since=os.path.getmtime(path)))


def read_error(text: str) -> Evidence:
    printable = "".join(character for character in text if character.isprintable() or character in "\n\t\x1b")
    return read_log(io.BytesIO(f"Error text:\n{printable}".encode()), "the job's error")
