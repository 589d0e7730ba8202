"""Masks secrets in all that oomph writes: reports, recordings, patches and notices.

The probe writes recordings too, and loads this package by path. So it has relative imports, uses only the standard
library, and is valid on Python 3.6.
"""

import os
import re
import sys
from typing import Any, Callable, Dict, Iterable, Iterator, List, Sequence, Set, TypeVar

from .finding import Span, spans_in, spans_in_command
from .names import is_secret

MASK = "***"

_Value = TypeVar("_Value")
_Visit = Callable[[str, List[Span], bool], str]
_MOST_KNOWN = 100  # each costs one more pass over the text
_SHORTEST_KNOWN, _SHORTEST_PLAIN = 6, 14


def mask(value: _Value, keeps_commands: bool = False) -> _Value:
    """A copy of a string, a container or a msgspec Struct, with no secret in any string.

    A secret that is recognised in one string, or that this process was given, is also masked where it stands bare,
    as in an error that repeats it. A field named `command` is read as a command line.
    """
    secrets = list(_given_secrets())
    found: Dict[str, List[Span]] = {}

    def collect(text: str, spans: List[Span], is_command: bool) -> str:
        secrets.extend(text[start:end] for start, end in spans)
        return text

    def replace(text: str, spans: List[Span], is_command: bool) -> str:
        return text if is_command and keeps_commands else _covered(text, [*spans, *_repeats(text, known)])

    _walk(value, "", collect, found)
    known = _distinctive(secrets)
    masked: _Value = _walk(value, "", replace, found) if secrets else value
    return masked


def mask_text(text: str) -> str:
    """By the text's own evidence alone, which is quicker. Line breaks stay, so lines keep their numbers."""
    return _with_repeats_covered(text, spans_in(text), ())


def secret_lines(lines: Sequence[str], is_literal: bool = False) -> Set[int]:
    """The indices of a file's lines that hold a secret, or a part of one.

    `is_literal` says that the file is no program, so that a bare word is a value and not a variable.
    """
    plain = [line.rstrip("\r\n") for line in lines]
    text = "\n".join(plain)
    masked = _with_repeats_covered(text, spans_in(text, is_literal), _given_secrets()).split("\n")
    return {index for index, line in enumerate(plain) if line != masked[index]}


def _walk(value: Any, field: str, visit: _Visit, found: Dict[str, List[Span]]) -> Any:
    if isinstance(value, str):
        if field == "command":
            return visit(value, spans_in(value, is_literal=True), True)
        if field in ("patch", "diff"):  # with its sign, the line `-token = next(words)` would read as a flag
            return visit(value, spans_in(re.sub(r"(?m)^[-+]", " ", value)), False)
        if value not in found:
            found[value] = spans_in(value)
        return visit(value, found[value], False)
    if isinstance(value, (list, tuple)):
        if field == "command":
            return type(value)(visit(word, spans, True) for word, spans in spans_in_command(value))
        items = [_walk(item, field, visit, found) for item in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, dict):
        return {name: _walk(item, name, visit, found) for name, item in value.items()}
    if hasattr(value, "__struct_fields__"):
        fields = {name: getattr(value, name) for name in value.__struct_fields__}
        visited = _walk(fields, field, visit, found)
        return value if visited == fields else type(value)(**visited)
    return value


def _given_secrets() -> Iterator[str]:
    """From this process's arguments, its environment, and the globals of its script."""
    arguments = [word for word in getattr(sys, "argv", None) or () if isinstance(word, str)]
    for word, spans in spans_in_command(arguments):
        yield from (word[start:end] for start, end in spans)
    named: List[Any] = [(name, os.environ.get(name)) for name in list(os.environ)]
    named += list(getattr(sys.modules.get("__main__"), "__dict__", {}).items())
    for name, value in named:
        if type(name) is str and type(value) is str:
            if is_secret(name, value):
                yield value
            elif "://" in value[:100]:
                yield from (value[start:end] for start, end in spans_in(value[:2000]))


def _distinctive(secrets: Iterable[str]) -> List[str]:
    """A password such as `training` or `1024` is left where it stands bare: masking it would spoil the text."""
    known = []
    for secret in dict.fromkeys(secrets):
        is_plain = secret.isdigit() or (secret.isalpha() and secret[1:].islower())
        if len(secret) >= (_SHORTEST_PLAIN if is_plain else _SHORTEST_KNOWN):
            known.append(secret)
    return known[:_MOST_KNOWN]


def _with_repeats_covered(text: str, spans: List[Span], given: Iterable[str]) -> str:
    known = _distinctive([*given, *(text[start:end] for start, end in spans)])
    return _covered(text, [*spans, *_repeats(text, known)])


def _repeats(text: str, known: List[str]) -> Iterator[Span]:
    for secret in known:
        start = text.find(secret)
        while start >= 0:
            yield start, start + len(secret)
            start = text.find(secret, start + len(secret))


def _covered(text: str, spans: List[Span]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        if end > done:
            pieces.append(("\n" + MASK) * text.count("\n", max(start, done), end))
            done = end
    return "".join(pieces) + text[done:]
