"""The catalogue's entries as parts of a finding."""

from string import Template

from oomph import stacks
from oomph.catalog.futile import FUTILE
from oomph.catalog.next_steps import DONE_BY_WATCHING, NEXT_STEPS, WATCH_A_CELL
from oomph.catalog.remedies import REMEDIES
from oomph.model.job import Job
from oomph.model.report import NextStep, Remedy, WontHelp


def remedy(slug: str, job: Job, detail: str | None = None, saves: int | None = None, /, **values: object) -> Remedy:
    advice = REMEDIES[slug]
    summary = f"{advice.action} {detail}" if detail else advice.action
    return Remedy(slug, summary, advice.results, saves, stacks.example(job, slug, **values))


def futile(slug: str, why: str | None = None) -> WontHelp:
    name, usual_reason = FUTILE[slug]
    return WontHelp(slug, name, why or usual_reason)


def next_step(slug: str, command: str, in_notebook: bool, is_guessed: bool, /, **values: object) -> NextStep:
    """`command` is the user's own. One that is guessed lacks its arguments, and so would be another job."""
    template, why = NEXT_STEPS[slug]
    is_a_cell = in_notebook and slug in DONE_BY_WATCHING
    if is_guessed and "$command" in template and not is_a_cell:
        why += " (add your usual arguments)"
    return NextStep(WATCH_A_CELL if is_a_cell else Template(template).substitute(values, command=command), why)
