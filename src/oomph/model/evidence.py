"""All that a log, a live run, a dry run or a snapshot shows of one process. Causes and changes read nothing else."""

from msgspec import Struct

from oomph.model.job import Job
from oomph.model.memory import Memory
from oomph.model.plan import Host
from oomph.model.symptom import Symptom


class Evidence(Struct, frozen=True, omit_defaults=True):
    source: str  # its name, for the reader
    job: Job
    symptoms: tuple[Symptom, ...]
    notes: tuple[str, ...] = ()
    memory: Memory | None = None
    ram: tuple[Host, ...] = ()  # of each process that needs its own at the same time, the largest first
