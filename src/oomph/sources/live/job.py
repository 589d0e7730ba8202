"""What a recording shows of the job."""

import os

from oomph import stacks
from oomph.model.events import Framework
from oomph.model.job import Job
from oomph.model.recording import ProcessStream, Recording


def job_of(recording: Recording, stream: ProcessStream | None) -> Job:
    used = (stream.all(Framework) if stream else []) or [f for s in recording.processes for f in s.all(Framework)]
    framework = next((framework.name for framework in used if framework.name != "keras"), None)
    # A script may call on two frameworks, as when PyTorch's reads its data with TensorFlow.
    apis = frozenset(api.dialect for api in used if api.name in (framework, "keras"))
    return Job(
        framework=framework,
        stacks=stacks.recognised(stacks.Clues(framework, apis)),
        versions={"torch" if api.name == "pytorch" else api.name: api.version for api in used},
        windows=os.name == "nt",
        command=recording.run.command,
    )
