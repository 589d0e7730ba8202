"""Runs a command behind the guard alone, with no dry run, and saves what the guard has to say."""

import json
import os
import sys
from pathlib import Path

from oomph.launch.guard import Guard, boundaries
from oomph.launch.held import Held

scratch, (allow_write, allow_network, variables), *command = sys.argv[1], json.loads(sys.argv[2]), *sys.argv[3:]
guard = Guard(scratch, boundaries(allow_unguarded=True), allow_write, allow_network)
printed = Path(scratch, "printed")
with open(printed, "wb") as output:
    job = guard.start(command, variables, output.fileno())
    job.wait(200)
    status = job.end()
held = Held(guard.orders)
print(json.dumps([status, os.fsdecode(printed.read_bytes()), held.boundary, held.notes()[1:]]))
