"""`check`'s repair for operations that are built in a loop, as an edit for lines that a run showed to grow a graph."""

from collections.abc import Collection

from oomph.lint import check_file
from oomph.lint.project import Project
from oomph.lint.rules.hoist import UNSURE_TYPE
from oomph.lint.source import Source
from oomph.model.edit import Edit, Splice, read_text, shown_path


def hoisted(path: str, lines: Collection[int], dtype: str) -> Edit | None:
    """`dtype` is that of the arrays that were baked in, if the run saw it. Without it the source has to show it."""
    text = read_text(path) if path.endswith(".py") else None
    by_line = {
        site.line: found
        for found in (check_file(path, Project()).found if text else ())
        if found.finding.rule == "operation-in-loop" and (site := found.finding.site) and site.file == path
    }
    repairs = [by_line[line] for line in sorted(lines) if line in by_line and by_line[line].edits]
    if text is None or len(repairs) < len(lines):
        return None
    if not dtype and not all(found.finding.fix and found.finding.fix.keeps_behaviour for found in repairs):
        return None
    edits = [edit._replace(text=UNSURE_TYPE.sub(f".{dtype})", edit.text)) for found in repairs for edit in found.edits]
    after = Source(path).edited(edits).decode(text.encoding, "surrogateescape")
    places = ", ".join(f"{shown_path(text.path)}:{line}" for line in sorted(lines))
    return Edit((Splice(text, 0, len(text.contents), after),), says=places)
