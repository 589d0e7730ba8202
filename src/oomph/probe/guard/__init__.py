"""The part of the write guard that is inside each Python of a dry run. `oomph.warden` holds the job from outside.

Where the kernel holds nothing, this also lays the job's changes over its files, as far as Python can.
"""

import functools
import json
import os
from typing import Any, List

from ..core.hooks import Hooks
from ..core.recorder import Recorder
from . import copies, made_up, network, processes, trackers, weights
from .journal import Journal
from .patching import after_import

_installed: List[Hooks] = []


def install_as_told(settings: str) -> None:
    """From the value of OOMPH_GUARD, for the life of the process. A library that resists later ends the process."""
    if _installed:
        return
    told, boundary = json.loads(settings), os.environ["OOMPH_BOUNDARY"]
    scratch, allow_network = told["scratch"], told["allow_network"]
    hooks, journal = Hooks(Recorder(scratch)), Journal(scratch)  # its own hooks, so that no watcher removes them
    _installed.append(hooks)
    processes.attach(journal, is_held=boundary != "python")
    trackers.attach(hooks, scratch, journal, allow_network)
    made_up.attach(hooks, scratch, journal, keeps_files=bool(told["allow_write"]))
    after_import(hooks, "torch", weights.attach_to_torch)
    after_import(hooks, "safetensors.torch", weights.attach_to_safetensors)
    after_import(hooks, "socket", functools.partial(network.follow_look_ups, journal, allow_network))
    if boundary == "python":
        _stand_in_for_the_kernel(hooks, journal, told)
    else:
        copies.attach()


def _stand_in_for_the_kernel(hooks: Hooks, journal: Journal, told: Any) -> None:
    from . import files, gfile, savers
    from .changes import Changes
    from .overlay import Overlay

    changes = Changes(Overlay(told["scratch"]), told["allow_write"])
    files.attach(hooks, changes)
    savers.attach(hooks, changes)
    after_import(hooks, "tensorflow.python.lib.io.file_io", functools.partial(gfile.attach, changes))
    if not told["allow_network"]:
        after_import(hooks, "socket", functools.partial(network.refuse_connections, told["scratch"], journal))
