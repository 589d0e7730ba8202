"""Tells the files that a report must not replace from those that it may."""

import ast
import os
import re
import warnings

from oomph.files.decoding import wide_encoding_of

_SCRIPT, _SETTINGS, _DATA = "a script", "a settings file", "a data file"
_SUFFIXES = {
    _SCRIPT: ".py .pyw .pyx .ipynb .sh .bash .zsh .fish .bat .cmd .ps1 .slurm .sbatch .pbs .mk .r .jl .lua .m .js "
    ".c .cc .cpp .cu .h",
    _SETTINGS: ".yaml .yml .toml .ini .cfg .conf .config .env .gin .jsonnet .json5 .jsonc .hocon .xml .properties "
    ".pbtxt .prototxt .lock",
    _DATA: ".csv .tsv .jsonl",
}
_SETTINGS_NAME = re.compile(r"\.env\b.*|\.\w+rc|\.\w+ignore|(?:docker|make)file|(?:requirements|constraints).*\.txt")
_OUR_OWN = re.compile(
    r'\{\s*"schema": \d+,\s*"command":|\{\s*"\$schema": "[^"]*sarif|\{"traceEvents":|<!doctype html>|--- "?a/'
)
_SHELL_LINE = re.compile(
    r"(?:export|source|set|cd|mkdir|module|conda|uv|nohup|srun|mpirun|python[\d.]*|torchrun|accelerate|deepspeed|bash)"
    r" \S|for \w+ in |if \["
)
_SETTING_LINE = re.compile(r"""["']?[\w.-]+["']? ?(?:[=<>~]?=|:(?: |$))|--?\w|- |\[[\w. -]+\]$""")
_SNIFFED_BYTES = 1 << 16


def precious_kind(path: str) -> str | None:
    """What the file is, in words, if it must be kept. A link counts by both its names, and by its contents."""
    try:
        if not os.path.isfile(path) or not os.path.getsize(path):
            return None
        with open(path, "rb") as file:
            head = file.read(_SNIFFED_BYTES)
    except OSError:
        return "a file that cannot be read"
    return _by_name(path) or _by_name(os.path.realpath(path)) or _by_contents(head)


def _by_name(path: str) -> str | None:
    name = os.path.basename(path).lower()
    suffix = os.path.splitext(name)[1]
    if _SETTINGS_NAME.fullmatch(name):
        return _SETTINGS
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes.split()), None)


def _by_contents(head: bytes) -> str | None:
    text = head.decode(wide_encoding_of(head) or "utf-8", "replace").removeprefix("\ufeff").strip()
    if _OUR_OWN.match(text) or text == "{}":
        return None
    if "\0" in text or 10 * text.count("\ufffd") > len(text):
        return _DATA
    if text.startswith(("#!", "#SBATCH", "#PBS", "#BSUB")):
        return _SCRIPT
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith(("#", "//", ";"))]
    if not lines or text.startswith("## "):  # a Markdown report's lists would read as YAML
        return None
    if re.match(r"""\{|\[\s*(?:["{\[]|$)""", lines[0]) or _are_mostly(_SETTING_LINE, lines):
        return _SETTINGS
    return _SCRIPT if _SHELL_LINE.match(lines[0]) or _is_python(text) else None


def _are_mostly(pattern: re.Pattern[str], lines: list[str]) -> bool:
    return 4 * sum(bool(pattern.match(line)) for line in lines) >= 3 * len(lines)


def _is_python(text: str) -> bool:
    if re.search(r"(?m)^(?:import \w|from [\w.]+ import |def \w+\()", text):
        return True
    try:
        with warnings.catch_warnings(action="ignore"):
            return any(isinstance(node, ast.Call | ast.Assign) for node in ast.walk(ast.parse(text)))
    except (MemoryError, RecursionError, SyntaxError, ValueError):
        return False
