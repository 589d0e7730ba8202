"""The outline as Markdown, for an issue or a chat."""

import re
from collections.abc import Iterator

from oomph.report.glyphs import sparkline
from oomph.report.sections import CODE_SPAN, Section

# What could start a link, a tag, an entity, emphasis, mathematics or a block; and bare addresses.
_ACTIVE = re.compile(CODE_SPAN.pattern + r"|[\\`*_\[\]<>&#|~$@]|^[-+=]|(?<=\d)[.)](?= )|:(?=//)|(?<=www)\.")


def to_markdown(sections: list[Section]) -> str:
    return "\n\n".join(block for section in sections for block in _blocks(section)) + "\n"


def _blocks(section: Section) -> Iterator[str]:
    if section.heading:
        yield f"### {section.heading}"
    for number, item in enumerate(section.items, 1):
        text, label = _escaped(item.text), _escaped(item.label)
        text = f"{sparkline(item.curve, blocks=True)} {text}" if item.curve else text
        marker = {"title": "## ", "prose": "", "fix": "", "steps": f"{number}. "}.get(section.style, "- ")
        if section.style == "title":
            yield marker + text
            yield from [f"*{label}*"] if label else []
        else:
            yield marker + (f"**{label}**: {text}" if label else text)
        if item.code:
            yield "\n".join(" " * len(marker) + line for line in _fenced(item.code).split("\n"))
        # These are not indented, so that they can be copied from the source as well as from the rendered page.
        if item.patch:
            yield _fenced(item.patch, "diff")
        if item.command:
            yield _fenced(item.command, "sh")


def _fenced(code: str, language: str = "") -> str:
    fence = "`" * max(3, max(map(len, re.findall("`+", code)), default=0) + 1)
    return f"{fence}{language}\n{code}\n{fence}"


def _escaped(text: str) -> str:
    def escape(active: re.Match[str]) -> str:
        is_ordinary_stop = active[0] in ".)" and not re.fullmatch(r"\d+|.*www", active.string[: active.start()])
        is_code = active[1] is not None
        return active[0] if is_ordinary_stop or is_code else "\\" + active[0]

    return _ACTIVE.sub(escape, text.strip())
