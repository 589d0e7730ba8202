"""The manual's commands give the answers that it shows. scripts/walkthroughs.py rewrites those."""

import re

import pytest

from scripts.walkthroughs import PAGES, STEP, sections_of, with_real_answers

SECTIONS = [
    pytest.param(section, id=f"{page.stem}: {section.splitlines()[0].strip('# ')}")
    for page in PAGES
    for section in sections_of(page)
    if STEP.search(section)
]


def lasting(step):
    """A real run's evidence has this machine's sizes, and may have a sentence more or less."""
    answer = step["answer"]
    if "oomph run" in step["command"]:
        answer = re.sub(r"(?m)^  (?!Your line| ).*\n", "", answer)
    return answer.splitlines()


@pytest.mark.parametrize("section", SECTIONS)
def test_the_answers_shown_are_the_real_ones(section):
    shown, real = (list(map(lasting, STEP.finditer(text))) for text in (section, with_real_answers(section)))
    assert shown == real, "If the change is meant, run scripts/walkthroughs.py"
