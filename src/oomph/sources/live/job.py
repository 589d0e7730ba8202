"""What a recording shows of the job."""

import os

from oomph.model.events import Framework
from oomph.model.job import Job
from oomph.model.recording import ProcessStream, Recording


def job_of(recording: Recording, stream: ProcessStream | None) -> Job:
    used = (stream.all(Framework) if stream else []) or [f for s in recording.processes for f in s.all(Framework)]
    dialects = {framework.dialect for framework in used}
    if {"keras", "tf1"} <= dialects:
        dialects = {"keras-tf1", "tf1"}
    return Job(
        framework=next((framework.name for framework in used if framework.name != "keras"), None),
        stacks=tuple(sorted(dialects, key=lambda dialect: (not dialect.startswith("keras"), dialect))),
        windows=os.name == "nt",
        command=recording.run.command,
    )
