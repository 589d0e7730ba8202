"""The outline's words: the verdict, the change to make, and the details under the charts."""

import shlex
from collections.abc import Iterator
from itertools import takewhile

from markupsafe import Markup

from oomph.model.fit import FitReport
from oomph.model.plan import PlanReport
from oomph.model.report import Report
from oomph.model.words import counted
from oomph.report.html.markup import joined, percent, tag
from oomph.report.sections import Item, Section

_LONGEST_OPEN_TABLE = 8
_MOST_BEFORE_THE_CHANGE = 2
_VERDICTS = {
    "ok": ("good", "✓"),
    "fits": ("good", "✓"),
    "problem": ("bad", "!"),
    "does-not-fit": ("bad", "✕"),
    "cannot-tell": ("unsure", "?"),
}


def split(sections: list[Section]) -> tuple[list[Section], list[Section]]:
    """The title with what follows it under no heading of its own, and the rest."""
    count = 1 + len(list(takewhile(lambda section: not section.heading and section.style != "title", sections[1:])))
    return sections[:count], sections[count:]


def opening(report: Report, lead: list[Section], rest: list[Section], has_figures: bool) -> Markup:
    """With no charts in between, the advice already follows the verdict. Long evidence waits until after the change."""
    change = _change(report, rest) if has_figures else None
    if change is None or sum(len(section.items) for section in lead[1:]) <= _MOST_BEFORE_THE_CHANGE:
        return joined(_verdict(report, lead), change)
    found = tag("section", tag("h2", "What was found"), *map(_section, lead[1:]), class_="figure")
    return joined(_verdict(report, lead[:1]), change, found)


def _verdict(report: Report, lead: list[Section]) -> Markup:
    mood, sign = _VERDICTS[report.verdict]
    headline, *others = lead
    job = report.plan if isinstance(report, PlanReport) else report.fit if isinstance(report, FitReport) else report.run
    return tag(
        "header",
        tag(
            "p",
            tag("b", f"oomph {report.command}"),
            tag("code", shlex.join(job.command)) if job and job.command else None,
            class_="command",
        ),
        tag(
            "div",
            tag("span", sign, class_="sign", role="img", aria_label=report.verdict.replace("-", " ")),
            tag("div", tag("h1", headline.items[0].text), _tags(headline.items[0])),
            class_="headline",
        ),
        *map(_section, others),
        class_=f"verdict {mood}",
    )


def _change(report: Report, rest: list[Section]) -> Markup | None:
    """The first thing that will help, brought above the charts."""
    if fix := next((section for section in rest if section.style == "fix"), None):
        return tag("section", tag("header", tag("h2", fix.heading)), *map(_item, fix.items), class_="figure change")
    steps = next((section for section in rest if section.style == "steps"), None)
    has_options = isinstance(report, FitReport) and report.fit.options
    is_needed = has_options or report.verdict not in ("ok", "fits")
    if steps is None or not (is_needed or isinstance(report, PlanReport)):  # a job that fits can still leak
        return None
    causes = [section.items[0].text for section in rest[: rest.index(steps)] if section.style == "title"]
    # An option's heading says whether it was verified.
    why = steps.heading if has_options else causes[-1] if causes else None
    more = tag("a", counted(len(steps.items) - 1, "other way"), href="#details") if steps.items[1:] else None
    return tag(
        "section",
        tag("header", tag("h2", "The change to make" if is_needed else "Worth changing all the same"), more),
        tag("p", f"{why}.", class_="remark") if why else None,
        _item(steps.items[0]),
        class_="figure change",
    )


def details(sections: list[Section], is_headed: bool) -> Markup | None:
    heading = tag("h2", "Details", class_=None if is_headed else "unseen")
    return tag("section", heading, *map(_section, sections), id="details", tabindex=-1) if sections else None


def _tags(item: Item) -> Markup:
    return tag("p", *(tag("span", word, class_="tag") for word in item.label.split(", ") if word), class_="tags")


def _code(item: Item) -> Markup | None:
    return joined(*(tag("pre", tag("code", code)) for code in (item.code, item.patch, item.command) if code))


def _item(item: Item) -> Markup:
    return joined(tag("p", tag("b", item.label, ": ") if item.label else None, item.text), _code(item))


def _section(section: Section) -> Markup:
    if section.style == "title":
        return tag("div", tag("h3", section.items[0].text), _tags(section.items[0]), class_="finding")
    if section.style in ("prose", "fix"):
        body = joined(*map(_item, section.items))
    elif section.style == "steps":
        body = tag("ol", *(tag("li", _item(item)) for item in section.items))
    else:
        body = tag("dl", *(part for item in section.items for part in _pair(item)))
        if section.heading and len(section.items) > _LONGEST_OPEN_TABLE:
            return tag("details", tag("summary", section.heading, tag("span", f"{len(section.items):,} rows")), body)
    return joined(tag("h3", section.heading) if section.heading else None, body, "\n")


def _pair(item: Item) -> Iterator[Markup]:
    bar = tag("i", class_="meter fill-0", style=f"width:{percent(item.share, 1)}") if item.share else None
    yield tag("dt", item.label)
    yield tag("dd", item.text, bar, _code(item))
