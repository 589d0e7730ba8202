"""Jobs from before Python 3.6 or TensorFlow 1.14, which a dry run cannot enter: why, and the way forward."""

import re

from msgspec.structs import replace

from oomph.catalog.hints import hint
from oomph.doctor.source import with_remedies
from oomph.lint import check_file
from oomph.lint.project import Project
from oomph.model.dry_run import DryRun
from oomph.model.job import Job
from oomph.model.plan import PlanReport
from oomph.model.report import Finding, NextStep

_LAST_LINES = 6
# The first two are the probe's own words.
_OLD_PYTHON = re.compile(r"oomph: stopped, because this is Python (\d\.\d+)")
_OLD_TENSORFLOW = re.compile(r"needs TensorFlow 1\.14 or later, and this job has (\S+)")
_PYTHON_2_SOURCE = re.compile(
    r"Missing parentheses in call to '(?:print|exec)'|multiple exception types must be parenthesized"
    r"|name '(?:xrange|unicode|basestring|raw_input)' is not defined|no attribute '(?:iteritems|itervalues|has_key)'"
    r"|No module named '(?:cPickle|cStringIO|StringIO|urllib2|ConfigParser|Queue)'"
    r"|\^\s+SyntaxError: invalid syntax"
)
_PYTHON_2_LINE = re.compile(r"^\s*(?:print\s+[^\s(=]|except\s+\w+\s*,)", re.MULTILINE)


def with_way_forward(report: PlanReport, run: DryRun) -> PlanReport:
    """Any other report is returned as it is."""
    found = _obstacle(run) if report.verdict == "cannot-tell" and run.status else None
    if found is None:
        return report
    why, hints = found
    steps = [hint(slug, Job()) for slug in hints]
    # They are one recipe, of which no part helps alone.
    recipe = replace(
        steps[0],
        summary=" ".join(step.summary for step in steps),
        snippet="\n".join(step.snippet or "" for step in steps),
    )
    way = Finding(
        "unrelated",
        "measured",
        "firm",
        "To plan this job, " + ("bring it to Python 3" if "convert-to-python-3" in hints else "use TensorFlow 1.15"),
        ("`oomph check` reads its source as it is, and `oomph explain` reads its log.",),
        remedies=(recipe,),
        next_step=NextStep("oomph check .", "to find what the source alone shows"),
    )
    scripts = [word for word in run.command if word.endswith(".py")][:1]
    in_source = [with_remedies(f) for path in scripts for f in check_file(path, Project()).found if not f.is_suppressed]
    error = report.plan.error if hints == ("convert-to-python-3",) else None
    return replace(
        report,
        summary=f"Cannot tell: {why}",
        findings=(way, *in_source),
        plan=replace(report.plan, doubts=(why,), error=error),
    )


def _obstacle(run: DryRun) -> tuple[str, tuple[str, ...]] | None:
    if python := _OLD_PYTHON.search(run.output):
        converted = ("convert-to-python-3",) if python[1].startswith("2") else ()
        why = f"the job runs on Python {python[1]}, and a dry run needs 3.6 or later"
        return why, ("newer-environment", *converted)
    for note in (note for record in run.records for note in record.notes):
        if _OLD_TENSORFLOW.search(note.text):
            return note.text, ("newer-environment",)
    ending = "\n".join(run.output.splitlines()[-_LAST_LINES:])
    sign = _PYTHON_2_SOURCE.search(ending)
    if sign and ("invalid syntax" not in sign[0] or _PYTHON_2_LINE.search(ending)):
        return "the job is written in Python 2, and was started with Python 3", ("convert-to-python-3",)
    return None
