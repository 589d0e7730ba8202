"""Keeps users' text from acting on a terminal, reordering a page, or giving a secret away."""

from msgspec.structs import replace

from oomph.masks import MASK, mask
from oomph.model.report import Report


def masked(report: Report, keeps_commands: bool = False) -> Report:
    """Whoever makes a patch keeps secrets out of it. If one is there all the same, hiding it comes first."""
    hidden = mask(report, keeps_commands)
    if report.fix and hidden.fix and hidden.fix.patch != report.fix.patch:
        caveat = f"The patch has {MASK} in place of a secret. Put that back before you apply it."
        return replace(hidden, fix=replace(hidden.fix, caveats=(*hidden.fix.caveats, caveat)))
    return hidden


def printable(text: str) -> str:
    """Line breaks stay; other control and format characters become visible."""
    if text.isprintable():
        return text
    return "".join(c if c == "\n" or c.isprintable() else " " if c.isspace() else "\ufffd" for c in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def copyable(text: str) -> str:
    """For a patch or a command, whose tabs matter. A line's ending and a byte order mark are not shown."""
    plain = text.replace("\r\n", "\n").replace("\ufeff", "").removesuffix("\n")
    return "\t".join(map(printable, plain.split("\t")))
