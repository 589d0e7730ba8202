"""Sorts the outline's words into the verdict, the change to make, and the details under the charts."""

import shlex
from itertools import takewhile
from typing import NamedTuple

from oomph.model.fit import FitReport
from oomph.model.plan import PlanReport
from oomph.model.report import Report
from oomph.report.sections import Item, Section

_MOST_BEFORE_THE_CHANGE = 2


class Change(NamedTuple):
    """The fix, or else the first thing that will help, brought above the charts."""

    heading: str
    why: str
    items: tuple[Item, ...]
    other_ways: int


class Prose(NamedTuple):
    command: str
    headline: Item
    lead: list[Section]
    change: Change | None
    evidence: list[Section]  # what was too long to come before the change
    details: list[Section]


def prose_of(report: Report, sections: list[Section], has_figures: bool) -> Prose:
    title, *rest = sections
    lead = list(takewhile(lambda section: not section.heading and section.style != "title", rest))
    details = rest[len(lead) :]
    change, evidence = None, []
    if report.fix:
        change = _fix(details)
        details = [section for section in details if section.style != "fix"]
    elif has_figures:  # with no charts in between, the advice already follows the verdict
        change = _first_step(report, details)
        if change and sum(len(section.items) for section in lead) > _MOST_BEFORE_THE_CHANGE:
            lead, evidence = [], lead
    return Prose(_command(report), title.items[0], lead, change, evidence, details)


def _command(report: Report) -> str:
    if isinstance(report, PlanReport):
        return shlex.join(report.plan.command)
    if isinstance(report, FitReport):
        return shlex.join(report.fit.command)
    return shlex.join(report.run.command) if report.run else ""


def _fix(details: list[Section]) -> Change:
    fix = next(section for section in details if section.style == "fix")
    steps = [section for section in details if section.style == "steps"][:1]
    return Change(fix.heading, _cause(details, fix), fix.items, sum(len(section.items) for section in steps))


def _first_step(report: Report, details: list[Section]) -> Change | None:
    steps = next((section for section in details if section.style == "steps"), None)
    has_options = isinstance(report, FitReport) and bool(report.fit.options)
    is_needed = has_options or report.verdict not in ("ok", "fits")
    if steps is None or not (is_needed or isinstance(report, PlanReport)):  # a job that fits can still leak
        return None
    why = steps.heading if has_options else _cause(details, steps)  # an option's heading says if it was verified
    heading = "The change to make" if is_needed else "Worth changing all the same"
    return Change(heading, why, steps.items[:1], len(steps.items) - 1)


def _cause(details: list[Section], advice: Section) -> str:
    """The headline that the advice stands under, unless that is the page's own."""
    titles = [section for section in details[: details.index(advice)] if section.style == "title"]
    return titles[-1].items[0].text if titles else ""
