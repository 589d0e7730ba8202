"""Keeps users' text from acting on a terminal or reordering a page."""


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
