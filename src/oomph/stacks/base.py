"""What each stack's file provides."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting

# From the job and the setting's value, the ways to give it that value, best first. None stands for one that failed.
Editor = Callable[[Job, Any], Iterable[Edit | None]]
# A template, or a function that gives one for this job. None hides the example of a more general stack.
Example = str | Callable[[Job], str | None] | None


@dataclass(frozen=True)
class Clues:
    """What tells a job's stacks apart, whichever source it comes from."""

    framework: str | None
    apis: frozenset[str] = frozenset()  # that the probe saw in use
    is_logged: Callable[[str], bool] = lambda phrase: False  # whatever its case and punctuation there
    is_old: bool = False  # the log is from before TensorFlow 2

    def logs(self, *phrases: str) -> bool:
        return any(map(self.is_logged, phrases))


@dataclass(frozen=True)
class Stack:
    name: str
    is_used: Callable[[Clues], bool]
    examples: Mapping[str, Example]
    editors: Mapping[Setting, Editor] = field(default_factory=dict)  # each replaces those of more general stacks
    complete: Callable[[Job], Job] = lambda job: job  # adds what only this stack can read from the job's calls
