"""Advice for what was found in source code."""

from msgspec.structs import replace

from oomph.changes import in_general
from oomph.lint import Found
from oomph.lint.rules import RULES
from oomph.model.check import SourceFinding
from oomph.model.job import Job


def with_remedies(found: Found) -> SourceFinding:
    job, slugs = Job(stacks=(found.stack,)), RULES[found.finding.rule].remedies
    return replace(found.finding, remedies=tuple(in_general(slug, job, **found.names) for slug in slugs))
