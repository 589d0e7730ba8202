"""A notebook's code cells, with where each stands in the file, so that an edit leaves the rest alone."""

import json
import re
from typing import NamedTuple

from oomph.files.notebooks import read_notebook

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:\s*)?')


class Cell(NamedTuple):
    number: int  # among all the cells, from 1. Those of a kernel's history have the counts at which they ran
    code: str
    start: int
    end: int


def code_cells(text: str) -> list[Cell]:
    """Raises ValueError if this is no notebook."""
    notebook = read_notebook(text.encode())
    keys = (key for key in _STRING.finditer(text) if key[1] and key[0].startswith(('"source"', '"input"')))
    values = ((key.end(), *json.JSONDecoder().raw_decode(text, key.end())) for key in keys)
    found = []
    for number, cell in enumerate(notebook.cells if notebook.is_python else (), 1):
        source = cell.input if cell.source is None else cell.source
        if source is None:
            continue
        span = next(((start, end) for start, value, end in values if value == source), None)
        if span is None or not cell.cell_type:
            raise ValueError(f"cell {number} cannot be read")
        if cell.cell_type == "code":
            count = cell.execution_count if notebook.kernel_folder else None
            found.append(Cell(count if isinstance(count, int) else number, "".join(source), *span))
    return found


def file_line(text: str, cell: Cell, line: int) -> int:
    strings = list(_STRING.finditer(text, cell.start, cell.end))
    return text.count("\n", 0, strings[min(line, len(strings)) - 1].start() if strings else cell.start) + 1


def encoded(text: str, cell: Cell, code: str) -> str:
    """`code` as JSON, laid out like the cell's present source."""
    old = text[cell.start : cell.end]
    shape = re.fullmatch(r"\[(\s*).*?(\s*)\]", old, re.S)
    if not shape:
        return json.dumps(code, ensure_ascii=old.isascii())
    as_written = {json.loads(string[0]): string[0] for string in _STRING.finditer(old)}
    lines = (as_written.get(x) or json.dumps(x, ensure_ascii=old.isascii()) for x in re.findall(r".*\n|.+", code))
    return f"[{shape[1]}{(',' + (shape[1] or ' ')).join(lines)}{shape[2]}]"
