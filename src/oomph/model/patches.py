"""The hunks of a unified diff. Their context stops short of any secret, since a masked line would not apply."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

_Change = tuple[int, int, int, int]  # a range of the old lines, and of the new lines that replace it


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
