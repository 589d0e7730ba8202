"""Unified diffs, for `patch -p1`. Their context stops short of any secret, since a masked line would not apply."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

from msgspec.structs import replace

from oomph.files.decoding import wide_encoding_of
from oomph.files.joined import cells_in, changed_cells, is_a_kernels, is_notebook
from oomph.masks import mask, secret_lines
from oomph.model.edit import Edit, Text, as_saved, shown_path
from oomph.model.report import Fix
from oomph.model.site import KERNEL, cell_name

_EDIT_CONTEXT = 1  # so that a fix fits one screen
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")

_Change = tuple[int, int, int, int]  # a range of the old lines, and of the new lines that replace it


class UnpatchableError(Exception):
    """Why no patch in a report can carry an edit, as a clause."""


def patch_of(edit: Edit) -> str | None:
    """None if it changes no file. A notebook's part has its cells' lines, and `fix_by` makes the one for its JSON."""
    parts = (
        _cells_patch(before, after) if is_notebook(before.path) else _file_patch(before, after)
        for before, after in edit.files.items()
    )
    return "".join(parts) or None


def fix_by(edit: Edit, fix: Fix) -> Fix:
    """`fix` has the patch of `patch_of`. If that changes cells, it is kept for reading, beside one that applies."""
    if not any(is_notebook(text.path) for text in edit.files):
        return fix
    try:
        patch = "".join(_file_patch(*as_saved(before, after)) for before, after in edit.files.items())
    except (UnpatchableError, OSError, ValueError):  # as where a cell is one string, with a secret elsewhere in it
        return replace(fix, patch=None, diff=fix.patch)
    return replace(fix, patch=patch, diff=fix.patch)


def why_not_the_jobs(name: str) -> str | None:
    """Of a file as `shown_path` names it. An environment is often inside the job's folder."""
    if os.path.isabs(name):
        return "outside the job's folder"
    return "part of an installed package" if {"site-packages", "dist-packages"} & set(name.split(os.sep)) else None


def _file_patch(before: Text, after: Text) -> str:
    name = shown_path(before.path)
    if why := why_not_the_jobs(name):
        raise UnpatchableError(f"{name} is {why}")
    if wide_encoding_of(before.encoded()):
        raise UnpatchableError(f"{name} is saved as UTF-16 or UTF-32")
    # A report is UTF-8, so a line can be quoted only if its bytes are that too.
    old, new = (lines_of(text.encoded().decode("utf-8", "surrogateescape")) for text in (before, after))
    hidden = secret_lines(old, is_literal=not name.endswith(".py"))
    foreign = {index for index, line in enumerate(old) if _NOT_UTF_8.search(line)}
    changed = {i for group in _groups(old, new, (), 0) for start, end, _, _ in group for i in range(start, end)}
    patch = unified(name.replace(os.sep, "/"), old, new, hidden | foreign, _EDIT_CONTEXT)
    if _NOT_UTF_8.search(patch):
        raise UnpatchableError(f"the line or the name of {name} is not UTF-8")
    if changed & hidden or mask(patch) != patch:
        raise UnpatchableError(f"that line of {name} holds a secret")
    return patch


def _cells_patch(before: Text, after: Text) -> str:
    patch, cells = "", cells_in(before.contents)
    name = KERNEL if is_a_kernels(before.contents) else shown_path(before.path)
    for number, code in changed_cells(before.contents, after.contents).items():
        old, new = lines_of(f"{cells[number]}\n"), lines_of(f"{code}\n")
        lines = list(hunks(old, new, secret_lines(old), _EDIT_CONTEXT))
        body = "".join(f"{line}\n" if line.startswith("@@") else line for line in lines)
        if any(f"-{old[index]}" in lines for index in secret_lines(old)):
            raise UnpatchableError(f"that line of {cell_name(name, number)} holds a secret")
        patch += f"--- {cell_name(name, number)}\n+++ {cell_name(name, number)}\n{body}"
    return patch


def lines_of(text: str) -> list[str]:
    """With their endings, divided as `patch` divides them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def unified(name: str, old: Sequence[str], new: Sequence[str], hidden: Collection[int], context: int) -> str:
    """One file's part of a patch."""
    body = ""
    for line in hunks(old, new, hidden, context):
        if line.startswith("@@"):
            body += f"{line}\n"
        else:
            body += line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
    return f"--- {_label('a/' + name)}\n+++ {_label('b/' + name)}\n{body}" if body else ""


def _label(name: str) -> str:
    escaped = re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\{ord(found[0]):03o}", name)
    if escaped != name:
        return f'"{escaped}"'
    return f"{name}\t" if " " in name else name


def hunks(old: Sequence[str], new: Sequence[str], hidden: Collection[int], context: int) -> Iterator[str]:
    """Lines keep whatever endings they have, and a header has none. `hidden` holds indices of old lines."""

    def showable(indices: range) -> int:
        return len(list(takewhile(lambda index: index not in hidden, indices[:context])))

    for changes in _groups(old, new, hidden, context):
        (old_start, _, new_start, _), (_, old_end, _, new_end) = changes[0], changes[-1]
        before, after = showable(range(old_start - 1, -1, -1)), showable(range(old_end, len(old)))
        if old_end + after < len(old):
            before = min(before, after)  # `patch` takes less context after than before to mean the end of the file
        yield f"@@ -{_range(old_start - before, old_end + after)} +{_range(new_start - before, new_end + after)} @@"
        done = old_start - before
        for start, end, first, last in changes:
            yield from (f" {line}" for line in old[done:start])
            yield from (f"-{line}" for line in old[start:end])
            yield from (f"+{line}" for line in new[first:last])
            done = end
        yield from (f" {line}" for line in old[done : old_end + after])


def _groups(old: Sequence[str], new: Sequence[str], hidden: Collection[int], context: int) -> list[list[_Change]]:
    groups: list[list[_Change]] = []
    for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        between = range(groups[-1][-1][1], start) if groups else None
        if between is None or len(between) > 2 * context or any(index in hidden for index in between):
            groups.append([])
        groups[-1].append((start, end, first, last))
    return groups


def _range(start: int, end: int) -> str:
    if end - start == 1:
        return str(end)
    return f"{start + 1 if end > start else start},{end - start}"
