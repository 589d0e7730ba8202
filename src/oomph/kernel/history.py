"""The cells that a kernel has run, by the counts at which they ran."""

import ast
import re
import traceback
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from oomph.files.magics import as_python
from oomph.kernel.errors import comes_of_a_shortage, is_out_of_memory
from oomph.model.site import KERNEL, Site

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PLANNED_CELL = re.compile(r"\A(\s*)%%oomph\b.*")
_TIMED_FILES = ("<timed exec>", "<timed eval>")


class Failure(NamedTuple):
    """Any error but a shortage of memory or an interrupt."""

    line: int
    kind: str
    message: str = ""


class Replay(NamedTuple):
    cells: dict[int, str]  # as they are to be run
    tails: dict[int, str]  # the rest of each, from the statement that failed
    doubts: tuple[str, ...]  # about what is left out, and may be a part of the job


class History:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._ids: dict[int, str | None] = {}  # which the notebook gives its cells, and IPython 8 passes on
        self._running_id: str | None = None
        self._failed_at: dict[int, Failure] = {}

    @property
    def cells(self) -> dict[int, str]:
        return dict(list(enumerate(self._shell.history_manager.input_hist_raw))[1:])

    def before_a_cell(self, info: Any) -> None:
        self._running_id = getattr(info, "cell_id", None)

    def after_a_cell(self, result: Any) -> None:
        if result.execution_count is None:
            return
        self._ids[result.execution_count] = getattr(result.info, "cell_id", None)
        if result.error_before_exec:
            self._failed_at[result.execution_count] = Failure(1, "SyntaxError")

    def note_failure(self, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt) or comes_of_a_shortage(error):
            return
        for site in self.sites_in(error)[:1]:
            assert site.cell
            self._failed_at[site.cell] = Failure(site.line, type(error).__name__, str(error))

    def sites_in(self, error: BaseException) -> list[Site]:
        """The cells' lines in its traceback, outermost first. `%%time` runs the rest of its cell under another name."""
        files, is_remapped = self.files(), False
        sites: list[Site] = []
        for frame, line in traceback.walk_tb(error.__traceback__):
            file, function = frame.f_code.co_filename, frame.f_code.co_name
            if file in files:
                sites.append(self.site(files[file], line, None if function.startswith("<") else function))
            elif file in _TIMED_FILES and function == "<module>" and not is_remapped:
                count = sites[0].cell if sites else self._last_with_a_timer()
                if count and re.match(r"\s*%%time\b", self.cells[count]):  # a `%time` line has that name too
                    sites, is_remapped = [self.site(count, line + 1)], True
        return sites

    def _last_with_a_timer(self) -> int | None:
        """In IPython 7, the traceback starts inside the magic."""
        timed = [count for count, code in self.cells.items() if re.search(r"%time\b", code)]
        return max(timed, default=None)

    def files(self) -> dict[str, int]:
        """The cells' counts, by the file names that their code has in a traceback."""
        name_of = self._shell.compile.get_code_name
        transformed = self._shell.history_manager.input_hist_parsed
        # The history drops a cell's last line break, which the name depends on.
        return {
            name_of(code + ending, transformed[count] + "\n", count): count
            for count, code in self.cells.items()
            for ending in ("", "\n", "\n\n")
        }

    def site(self, count: int, line: int, function: str | None = None) -> Site:
        """`line` is as Python counts, without the blank lines at the top of the cell."""
        lines = self.cells[count].split("\n")
        line = min(line + next((index for index, text in enumerate(lines) if text.strip()), 0), len(lines))
        return Site(KERNEL, line, function, lines[line - 1].strip(), count)

    def last_assignment(self, name: str) -> Site | None:
        for count, code in reversed(self.cells.items()):
            lines = [line for found, line in _assignments(_tree(code)) if found == name] if name in code else []
            failure = self._failures().get(count) if lines else None
            if lines and (line := max(lines) - 1) < (failure.line if failure else line + 1):
                return Site(KERNEL, line, code=code.split("\n")[line - 1].strip(), cell=count)
        return None

    def to_run_again(self, skipped: Collection[int]) -> Replay:
        """What a fresh run of the notebook would run, as far as the history shows.

        Of a cell that ran more than once, that is its last text, in its first place. Of one that failed, it is the
        statements before the error.
        """
        cells, failures = self.cells, self._failures()
        ids = {**self._ids, max(cells): self._running_id}
        latest = {ids.get(count) or count: count for count in cells if count not in skipped}
        written = {count: _PLANNED_CELL.sub(r"\1", cells[count]) for count in latest.values()}
        codes = {count: _before(code, failures.get(count)) for count, code in written.items()}
        whole = {written[count].strip(): count for count in sorted(codes) if codes[count] == written[count]}
        unfinished = [count for count in codes if whole.get(written[count].strip(), 0) < count]
        return Replay(
            {count: codes[count] for count in _in_working_order(codes) if _does_something(codes[count])},
            {count: written[count][len(code) :] for count, code in codes.items()},
            tuple(filter(None, (self._doubt(count, written[count], failures.get(count)) for count in unfinished))),
        )

    def _doubt(self, count: int, code: str, failure: Failure | None) -> str | None:
        """About a cell that is not run whole. Many errors that do not name memory come of its shortage."""
        if failure is None:
            if count not in self._ids and count != max(self.cells):  # from before oomph, and taken for a slip
                return None
            line, why = _tree(code).body[0].lineno - 1, "cannot be read as Python, so that cell was left out"
        elif _is_before_any_work(code, failure):
            return None
        else:
            line, why = failure.line, f"failed with {failure.kind}, so that cell was left out from that statement on"
        return f"In[{count}], line {line} {why}. If it is no part of the job, say --skip {count}"

    def _failures(self) -> dict[int, Failure]:
        """IPython 9 also knows of those from before oomph was loaded."""
        failures = {}
        for count, error in getattr(self._shell.history_manager, "exceptions", {}).items():
            text = _COLOUR.sub("", "\n".join(error["traceback"]))
            line = re.search(rf"In\s?\[{count}\], line (\d+)", text)
            is_known = count in self._ids or count not in self.cells or error["ename"] == "KeyboardInterrupt"
            chain = (f"{error['ename']}: {error['evalue']}", *re.findall(r"(?m)^[\w.]+Error: .*", text))
            if line and not is_known and not any(map(is_out_of_memory, chain)):
                failures[count] = Failure(self.site(count, int(line[1])).line, error["ename"], error["evalue"])
        return failures | self._failed_at


def _tree(code: str) -> ast.Module:
    """Its lines count from 2."""
    return ast.parse(as_python(code))


def _before(code: str, failure: Failure | None) -> str:
    statements = _tree(code).body
    if failure is None:
        is_not_python = bool(statements) and ast.unparse(statements[0]).startswith("raise SyntaxError(")
        return "" if is_not_python else code
    ends = [(statement.end_lineno or 0) - 1 for statement in statements]
    return "\n".join(code.split("\n")[: max((end for end in ends if end < failure.line), default=0)])


def _is_before_any_work(code: str, failure: Failure) -> bool:
    """Not so for the same errors in a loop, or deep in a call."""
    statement = next((found for found in _tree(code).body if (found.end_lineno or 0) - 1 >= failure.line), None)
    if failure.kind == "NameError" and statement and not hasattr(statement, "body"):
        return any(isinstance(node, ast.Name) and f"'{node.id}'" in failure.message for node in ast.walk(statement))
    if failure.kind in ("ImportError", "ModuleNotFoundError"):
        return isinstance(statement, ast.Import | ast.ImportFrom)
    return failure.kind == "SyntaxError"


def _does_something(code: str) -> bool:
    return any(not re.match(r"\s*(?:$|#|%(?:(?:re)?load_ext )?oomph\b)", line) for line in code.split("\n"))


def _assignments(node: ast.AST) -> Iterator[tuple[str, int]]:
    """Of the notebook's own variables, and not of a function's."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id, child.lineno
        elif isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield child.name, child.lineno
        elif isinstance(child, ast.alias):
            yield (child.asname or child.name).partition(".")[0], child.lineno
        elif not isinstance(child, ast.Lambda | ast.comprehension):
            yield from _assignments(child)


def _in_working_order(codes: dict[int, str]) -> list[int]:
    """A cell that was edited may use what a newer one defines, and so belongs below that."""
    defined = {count: {name for name, _ in _assignments(_tree(code))} for count, code in codes.items()}
    order = list(codes)
    for count, code in codes.items():
        place = order.index(count)
        used = {node.id for node in ast.walk(_tree(code)) if isinstance(node, ast.Name)}
        missing = used.difference(*(defined[other] for other in order[: place + 1]))
        sources = [index for index, other in enumerate(order) if other < count and missing & defined[other]]
        if sources:
            order.insert(max(sources), order.pop(place))
    return order
