"""The answer of `oomph check`. Its field names are the JSON's."""

from msgspec import Struct

from oomph.model.report import Finding, Report


class Fix(Struct, frozen=True):
    summary: str
    keeps_behaviour: bool  # `--fix` applies only these
    lines: tuple[str, ...] = ()  # those that it adds or changes, as they would then read


class SourceFinding(Finding, frozen=True, kw_only=True):
    rule: str
    cell: int | None = None  # in a notebook, where the site's line counts from the top of this cell
    file_line: int | None = None  # in a notebook, the line of the file itself
    fix: Fix | None = None


class Unread(Struct, frozen=True):
    file: str
    why: str
    line: int | None = None


class Check(Struct, frozen=True):
    files: int
    lines: int
    suppressed: int = 0
    unread: tuple[Unread, ...] = ()
    fixed: tuple[SourceFinding, ...] = ()  # at their lines before the fix


class CheckReport(Report, frozen=True, kw_only=True):
    findings: tuple[SourceFinding, ...] = ()
    check: Check
