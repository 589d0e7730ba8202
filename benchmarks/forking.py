"""Many jobs in one dry run, so that they share its imports. Each is a forked process, and leaves its own record."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

_LAST_LINE = "processes: "


def run_each(jobs: Sequence[Any], run: Callable[[Any], None]) -> None:
    """In the job's interpreter, as the last thing that its script does."""
    processes = []
    while len(processes) < len(jobs):
        process = os.fork()
        if not process:
            run(jobs[len(processes)])
            sys.exit()
        os.waitpid(process, 0)
        processes.append(process)
    print(f"\n{_LAST_LINE}{json.dumps(processes)}")


def apart(run: Any) -> list[Any]:
    """In oomph's interpreter: the DryRun of each job, from that of the script."""
    from msgspec.structs import replace

    if _LAST_LINE not in run.output:
        sys.exit(f"The jobs did not all run: {run.stopped_because or 'their script failed'}.\n{run.output}")
    processes = json.loads(run.output.rpartition(_LAST_LINE)[2].splitlines()[0])
    records = {record.pid: record for record in run.records}
    return [replace(run, records=(records[pid],) if pid in records else (), output="") for pid in processes]
