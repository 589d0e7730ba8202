"""How a job ended: killed from outside, or out of memory with something still alive."""

import signal

from oomph.model.events import Alive, Exit, Usage
from oomph.model.failure import Facts
from oomph.model.memory import HighPoint, Holding, Memory
from oomph.model.recording import ProcessStream, Recording
from oomph.model.symptom import Progress, Sign, Symptom

_SIGKILL = 9
_CENSUS_ERROR = 1.25  # long containers are sampled


def kill_symptom(recording: Recording, steps: int) -> Symptom | None:
    exit = recording.launcher.last(Exit)
    if exit is None or exit.status == 0:
        return None
    usage = next((usage for usage in reversed(recording.launcher.all(Usage)) if usage.processes), None)
    in_use = sum(process.memory for process in usage.processes) if usage else None
    progress = Progress("step", steps) if steps else None
    if exit.oom_kills:
        sign = Sign.LIMIT_KILLED if exit.memory_limit else Sign.OOM_KILLED
        facts = Facts(capacity_bytes=exit.memory_limit, in_use_bytes=in_use)
        return Symptom(sign, f"The job's cgroup counted {exit.oom_kills} OOM kills", facts=facts, progress=progress)
    # A shell reports its child's signal as 128 plus the number.
    number = -exit.status if exit.status < 0 else exit.status - 128
    if number == _SIGKILL:
        message = "SIGKILL" + (", and the job's cgroup counted no OOM kill" if exit.oom_kills == 0 else "")
        sign = Sign.KILLED if exit.oom_kills is None else Sign.KILLED_BY_OTHER
        return Symptom(sign, message, facts=Facts(in_use_bytes=in_use), progress=progress)
    signs = {
        signal.SIGSEGV: Sign.CRASHED,
        signal.SIGABRT: Sign.CRASHED,
        getattr(signal, "SIGBUS", None): Sign.BUS_ERROR,
    }
    return Symptom(signs[number], signal.Signals(number).name, progress=progress) if number in signs else None


def memory_at_failure(stream: ProcessStream, in_use: int | None) -> Memory | None:
    """A census reaches only what variables hold. The rest of `in_use` is mostly what was saved for a backward pass."""
    alive = stream.last(Alive)
    counted = sum(alive.roles.values()) if alive else 0
    # It also counts what is in RAM, and where that is much, it says nothing of the device.
    if alive is None or not counted or not in_use or counted > _CENSUS_ERROR * in_use:
        return None
    holdings = [Holding(size, role) for role, size in alive.roles.items() if size]
    if in_use > counted:
        holdings.append(Holding(in_use - counted, "other"))
    return Memory("measured", (HighPoint(tuple(holdings)),))
