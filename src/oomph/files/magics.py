"""IPython's additions to Python: finds them in a cell, and writes them as the calls that they stand for."""

import ast
import re
import warnings
from collections.abc import Callable

STRING_OR_COMMENT = re.compile(
    r"""\#[^\n]*|'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|'(?:\\.|[^\\\n'])*'|"(?:\\.|[^\\\n"])*\"""", re.S
)
CELL_MAGIC = re.compile(r"(\s*)%%(\w+)(.*)")
PYTHON_CELL_MAGICS = ("time", "timeit", "capture", "prun", "debug", "memit")
TIMED = re.compile(r"([ \t]*)%time(?:it)?[ \t]+(?!-)")
_UNMARKED = r"(?:pip3?|conda|cd|ls|mkdir|rm|cp|mv|cat)[ \t]+[\w./~-]"  # IPython takes these without their %
_AUTOMAGIC = re.compile(
    r"(\s*)(cd|pushd|popd|dirs|pwd|ls|mkdir|rmdir|rm|cp|mv|cat|env|whos?)(?:[ \t]+(?![=, \t])(.*))?\s*"
)
_MAGIC = re.compile(rf"[ \t]*(?:[%!?]|[\w, .]+=[ \t]*[%!]|[\w.]+\?\??[ \t]*$|{_UNMARKED})")
_PARTS = re.compile(r"(?P<indent>[ \t]*)(?P<target>[\w, .]+=[ \t]*(?=[%!]))?(?P<mark>!!?|%?)(?P<rest>.*)", re.S)
_COMPOUND = re.compile(r"(?:for|while|if|with|try)\b")


def masked(text: str) -> str:
    """Code alone: a string keeps only its first quote, and becomes one line."""
    return STRING_OR_COMMENT.sub(
        lambda found: " " * len(found[0]) if found[0][0] == "#" else '"' + "_" * (len(found[0]) - 1), text
    )


def with_magics_replaced(text: str, replacement: Callable[[str], str]) -> str:
    """Each line keeps its number. A magic is handed over on one line, with those that continue it."""
    written, code_alone = text.split("\n"), masked(text)
    lines: list[str] = []
    place = depth = 0
    is_continued = False
    for index, line in enumerate(written):
        code = code_alone[place : place + len(line)]
        starts_statement = not depth and not is_continued and (not place or code_alone[place - 1] == "\n")
        place += len(line) + 1
        is_continued = line.endswith("\\")
        if index < len(lines):  # it continues a magic
            continue
        if starts_statement and _MAGIC.match(code) and not TIMED.match(code):
            last = next((end for end in range(index, len(written)) if not written[end].endswith("\\")), index)
            whole = " ".join(part.removesuffix("\\") for part in written[index : last + 1])
            lines += [replacement(whole), *[""] * (last - index)]
        else:
            depth = max(0, depth + sum(map(code.count, "([{")) - sum(map(code.count, ")]}")))
            lines.append(replacement(line) if starts_statement and TIMED.match(code) else line)
    return "\n".join(lines)


def as_python(cell: str) -> str:
    """A line of Python keeps its number and its columns. The first line is an extra one, for what must come before.

    A cell that does not compile raises its error when it is reached, as it does in a notebook.
    """
    magic = CELL_MAGIC.match(cell)
    if magic and magic[2] not in PYTHON_CELL_MAGICS:
        arguments = (magic[2], magic[3].strip(), cell[magic.end() + 1 :])
        return _alone(f"get_ipython().run_cell_magic{arguments!r}", magic[1].count("\n") + 1, cell)
    if (unmarked := _AUTOMAGIC.fullmatch(cell)) and (call := _as_automagic(unmarked)):
        return _alone(call, unmarked[1].count("\n") + 1, cell)
    code = magic[1] + cell[magic.end() :] if magic else cell
    if _fault_in(f"\n{code}"):
        code = with_magics_replaced(code, _as_call)
    first = next((line for line in masked(code).split("\n") if line.strip()), "")
    python = f"if True:\n{code}" if first[:1].isspace() else f"\n{code}"  # IPython takes a cell that is all indented
    if fault := _fault_in(python):
        return _alone(f"raise SyntaxError({fault.msg!r})", (fault.lineno or 2) - 1, cell)
    return python


def _as_automagic(found: re.Match[str]) -> str | None:
    """A cell of one line that starts with a magic's name is that magic, unless a variable has the name."""
    line, call = found[0].strip(), f"get_ipython().run_line_magic({found[2]!r}, {(found[3] or '').strip()!r})"
    if _fault_in(line):
        return call
    either = f"({line[: len(masked(line).rstrip())]}) if {found[2]!r} in globals() else {call}"
    return None if _fault_in(either) else either


def _alone(statement: str, line: int, cell: str) -> str:
    lines = [""] * (cell.count("\n") + 2)
    lines[min(line, len(lines) - 1)] = statement
    return "\n".join(lines)


def _fault_in(code: str) -> SyntaxError | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
            # IPython takes these anywhere in a cell.
            tree.body = [found for found in tree.body if getattr(found, "module", None) != "__future__"]
            compile(tree, "<cell>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("binary, or nested too deeply")
    return None


def _as_call(line: str) -> str:
    timed = TIMED.match(line)
    if timed and not _COMPOUND.match(line, timed.end()):
        return timed[1] + "pass;".ljust(timed.end() - len(timed[1])) + line[timed.end() :]
    parts = _PARTS.match(line)
    assert parts
    lead, rest = parts["indent"] + (parts["target"] or ""), parts["rest"].strip()
    if parts["mark"].startswith("!"):
        return f"{lead}get_ipython().{'getoutput' if parts['target'] else 'system'}({rest!r})"
    if "?" in (rest[:1], rest[-1:]):
        return f"{lead}pass"
    name, _, arguments = rest.partition(" ")
    return f"{lead}get_ipython().run_line_magic({name!r}, {arguments.strip()!r})"
