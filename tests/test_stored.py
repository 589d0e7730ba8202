"""What an earlier release stored still opens. Samples are added, and never made again."""

import json

import pytest

from oomph.recording.reader import Reader
from oomph.recording.stored import KINDS
from oomph.report import FORMATS, render
from oomph.sources.live.job import job_of
from oomph.verbs.report import report
from tests.support import DATA

REPORTS, RECORDINGS = (sorted((DATA / folder).iterdir()) for folder in ("reports", "recordings"))


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return {(*path, value)}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return set().union(*(leaves(part, (*path, key)) for key, part in parts))


def test_each_kind_of_report_has_a_sample():
    assert {path.name.partition("-")[0] for path in REPORTS} == {"explain", "run", *KINDS}


@pytest.mark.parametrize("path", REPORTS, ids=lambda path: path.stem)
def test_a_report_loses_nothing(path):
    reopened = {format: render(report(str(path)), format, verbose=True) for format in FORMATS}
    assert leaves(json.loads(path.read_text())) <= leaves(json.loads(reopened["json"]))


@pytest.mark.parametrize("folder", RECORDINGS, ids=lambda path: path.name)
def test_a_recording_opens_whole(folder):
    recording = Reader(str(folder)).read()
    events = len(recording.launcher.events) + sum(len(stream.events) for stream in recording.processes)
    assert events == sum(len(path.read_bytes().splitlines()) for path in folder.iterdir())


def test_a_recording_tells_of_its_trainer():
    job = job_of(Reader(str(DATA / "recordings" / "format-1-trainer")).read(), None)
    assert (job.stacks, job.versions["transformers"]) == (("trainer", "torch"), "5.27.1")
    assert (job.training.batch, job.training.passes_per_update, job.training.optimizer) == (16, 2, "AdamW")


def test_what_was_applied_is_told_again():
    notes = report(str(DATA / "recordings" / "format-1-applied")).notes
    assert "split-evaluation at /project/job.py:10: ran 50 rows through Linear in pieces of 16." in notes
