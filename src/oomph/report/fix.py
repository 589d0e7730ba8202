"""The fix: what it does, whether it was tried, and the patch and the command to copy."""

import shlex
from collections.abc import Iterator

from oomph.masks import MASK
from oomph.model.command import Command
from oomph.model.report import Fix, Report
from oomph.model.units import format_bytes
from oomph.report.sections import GRADES, Item, Section


def fix_section(report: Report) -> Section:
    items = tuple(_items(report.fix, report.command)) if report.fix else ()
    return Section("fix", "The fix", items)


def _items(fix: Fix, verb: str) -> Iterator[Item]:
    yield Item(fix.summary)
    yield Item(f"{GRADES[fix.results]}. {_trial(fix)}")
    yield from map(Item, fix.caveats)
    if fix.diff:
        yield Item(_how_to_change_cells(fix, verb), patch=fix.diff)
    elif fix.patch:
        yield Item(_how_to_apply(fix.patch, verb), patch=fix.patch)
    if fix.command:
        lead = "Then run" if fix.patch or fix.diff else "Run"
        if fix.diff and not Command.read(fix.command).remedies:
            lead = "Then restart the kernel and run all the cells, or run"
        if any(MASK in word for word in fix.command):
            lead += f", with your secret in place of {MASK}"
        yield Item(f"{lead}:", command=shlex.join(fix.command))


def _trial(fix: Fix) -> str:
    if fix.total_bytes is None:
        return "Tried exactly as shown." if fix.verified else "Not tried."
    size = format_bytes(fix.total_bytes)
    if fix.verified:
        return f"Tried exactly as shown: it needs {size} (simulated)."
    return f"Not tried: it should need {size} (simulated)."


def _how_to_change_cells(fix: Fix, verb: str) -> str:
    if not fix.command:
        return "Make this change, and then restart the kernel and run the cells again:"
    return "Make this change" + (", by hand or with `oomph fit --write`:" if verb == "fit" else ":")


def _how_to_apply(patch: str, verb: str) -> str:
    """A terminal may copy a tab as spaces. It drops a carriage return, and its encoding may not be the file's."""
    if patch.isascii() and patch.replace("\n", "").isprintable():
        how = "Apply this with `patch -p1` in the job's folder"
        return f"{how}, or with `oomph fit --write`:" if verb == "fit" else f"{how}:"
    how = "give `fix.patch` from `--format json` to `patch -p1 --binary`"
    if verb == "fit":
        how = f"use `oomph fit --write`, or {how}"
    return f"Copying may change this patch's tabs, line endings or special characters, so {how}:"
