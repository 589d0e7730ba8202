"""The parts that an outline is made of."""

import re
from typing import Literal

from msgspec import Struct

CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")  # how prose marks a name from the user's code
GRADES = {"same": "Same results", "rounding": "Same results up to rounding", "different": "Changes results"}


class Item(Struct, frozen=True):
    """A paragraph or a row. `code` is to be read; `patch` and `command` are to be copied, so they keep their form."""

    text: str
    label: str = ""
    code: str = ""
    patch: str = ""
    command: str = ""
    share: float | None = None
    curve: tuple[float, ...] = ()  # from 0 to 1


class Section(Struct, frozen=True):
    """`style` says what the items are. A title's one item has the headline, with its tags as the label."""

    style: Literal["title", "prose", "fix", "steps", "pairs", "shares"]
    heading: str
    items: tuple[Item, ...]
    is_charted: bool = False  # the HTML page has a chart in its place
    continues: bool = False  # text leaves no blank line above it
