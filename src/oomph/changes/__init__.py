"""What can be changed in a job. Each file holds one change, and nothing else names it."""

import pkgutil
from functools import cache
from importlib import import_module

from oomph import stacks
from oomph.catalog.hints import hint
from oomph.changes.base import Change
from oomph.model.job import Job
from oomph.model.report import Remedy


@cache
def all_changes() -> dict[str, Change]:
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    changes: dict[str, Change] = {}
    for kind in Change.__subclasses__():
        if kind.slug in changes:
            raise ValueError(f"Two changes are named {kind.slug}")
        changes[kind.slug] = kind()
    return changes


def in_general(slug: str, job: Job, /, **values: object) -> Remedy:
    """A change or a hint, for a finding in source or data, which has no memory to work it out from."""
    change = all_changes().get(slug)
    if change is None:
        return hint(slug, job, **values)
    return Remedy(slug, change.action, change.results, None, stacks.example(job, slug, **values))
