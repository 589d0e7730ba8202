"""Runs a loop's turn without its tensors: the counters, schedules, random draws and tests, and nothing else.

The user's source is read together with the job's live objects, and what changes from turn to turn is compiled into a
small Python program. Running that for a turn takes microseconds, and tells which path the turn would take and which
changing numbers it would hand to a library.
"""

from .pulls import Pulled
from .rehearsal import Rehearsal, is_a_number, may_change_memory, notable_arguments, rehearsal_of
from .values import Stop

__all__ = ["Pulled", "Rehearsal", "Stop", "is_a_number", "may_change_memory", "notable_arguments", "rehearsal_of"]
