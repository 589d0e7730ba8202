"""The settings in a JSON, YAML, TOML, INI or gin file. Each is read by its own parser."""

import configparser
import json
import os
import re
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from oomph.model.edit import Text
from oomph.model.knob import HUNDREDTHS, Knob, Place, Value
from oomph.settings.values import numbers_in, value_of

_MOST_KEYS = 1000  # more is data
_MARKER = "987654321987"
_YAML_WORDS: dict[str, Value | None] = {"no": False, "off": False, "yes": True, "on": True, "null": None, "~": None}

Parser = Callable[[str], object]


def _parse_ini(contents: str) -> object:
    """gin's bindings read as keys that come before any section."""
    parser = configparser.RawConfigParser(
        allow_no_value=True, strict=False, inline_comment_prefixes=("#", ";"), default_section="\0"
    )
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    parser.read_string(f"[ ]\n{contents}")
    return {name.strip(): dict(parser[name]) for name in parser.sections()}


_PARSERS: dict[str, Parser] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".ini": _parse_ini,
    ".cfg": _parse_ini,
    ".gin": _parse_ini,
}


def is_settings_file(path: str) -> bool:
    return path.lower().endswith((*_PARSERS, ".yaml", ".yml"))


def knobs_in_file(text: Text) -> list[Knob]:
    """A file that does not parse has none."""
    contents = text.contents.removeprefix("\ufeff")  # which parsers refuse
    offset = len(text.contents) - len(contents)
    parse = _PARSERS.get(os.path.splitext(text.path)[1].lower())
    try:
        found = _located(contents, parse) if parse else _in_yaml(contents)
        entries = list(islice(found, _MOST_KEYS + 1))
    except (ValueError, RecursionError, configparser.Error):
        return []
    counts = Counter(name for name, *_ in entries)
    knobs = []
    for name, value, start, end in entries if len(entries) <= _MOST_KEYS else ():
        is_quoted = contents[start - 1 : start] in ("'", '"')
        needs_quotes = parse in (json.loads, tomllib.loads) and not is_quoted
        place = Place(text, start + offset, end + offset, quote='"' if needs_quotes else "")
        if counts[name] > 1:
            continue  # records, such as annotations with a height and a width each
        if isinstance(value, str) and (hundredths := _hundredths(value)):
            knobs.append(Knob(name, (hundredths,), place, is_fraction=True))
        elif not isinstance(value, tuple) or numbers_in(contents[start:end]) == value:
            knobs.append(Knob(name, value, place))
    return knobs


def _hundredths(word: str) -> int | None:
    return round(float(word) * HUNDREDTHS) if re.fullmatch(r"0?\.\d\d?|1\.00?", word) else None


Entry = tuple[str, Value | None, int, int]  # a dotted name, its value, and the range of that in the file


def _in_yaml(contents: str) -> Iterator[Entry]:
    from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
    from ruamel.yaml.error import YAMLError

    def span(node: Any) -> tuple[int, int]:
        end = node.end_mark.index - bool(node.style)  # the start would take in an anchor or a tag
        return end - len(node.value), end

    try:
        with warnings.catch_warnings(action="ignore"):
            pending = [("", node) for node in YAML(typ="safe", pure=True).compose_all(contents)]
    except YAMLError as error:
        raise ValueError from error
    seen = set()
    while pending:
        name, node = pending.pop()  # in the order of the file, so that a value has the name of its anchor
        if id(node) in seen:  # an alias
            continue
        seen.add(id(node))
        if isinstance(node, MappingNode):
            keyed = [(key.value, value) for key, value in node.value if isinstance(key, ScalarNode)]
            pending += [(f"{name}.{key}" if name else key, value) for key, value in reversed(keyed)]
        elif isinstance(node, SequenceNode):
            if node.value and all(isinstance(item, ScalarNode) and item.value.isdecimal() for item in node.value):
                numbers = tuple(int(item.value) for item in node.value)
                yield name, numbers, span(node.value[0])[0], span(node.value[-1])[1]
            else:
                pending += [(name, item) for item in node.value if isinstance(item, MappingNode)]
        elif name and node.value and contents[slice(*span(node))] == node.value:
            word = node.value.lower()
            yield (
                name,
                _YAML_WORDS[word] if word in _YAML_WORDS and not node.style else value_of(node.value),
                *span(node),
            )


def _located(contents: str, parse: Parser) -> Iterator[Entry]:
    """These parsers give no positions. A value stands where a marker, put in its place, comes out under its name."""
    leaves = list(islice(_leaves("", parse(contents)), _MOST_KEYS + 1))
    counts, cursor = Counter(name for name, _ in leaves), 0
    for name, leaf in leaves if len(leaves) <= _MOST_KEYS else ():
        spans = _candidates(contents, name.rpartition(".")[2], leaf) if counts[name] == 1 else []
        for start, end in sorted(spans, key=lambda span: span[0] < cursor):
            try:
                marked = dict(_leaves("", parse(contents[:start] + _MARKER + contents[end:])))
            except (ValueError, configparser.Error):
                continue
            if str(marked.get(name)) == _MARKER:
                cursor = end
                value = tuple(leaf) if isinstance(leaf, list) else value_of(str(leaf))
                yield name, None if leaf is None else value, start, end
                break


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, item)
    elif not isinstance(value, list) or (value and all(type(item) is int for item in value)):
        yield name, value
    else:
        for item in value:
            yield from _leaves(name, item) if isinstance(item, dict) else ()


def _candidates(contents: str, key: str, leaf: object) -> list[tuple[int, int]]:
    """Ranges that look like the value, each just after a mention of its key."""
    if isinstance(leaf, list):
        written = r"\[[^\]]*\]"
    elif type(leaf) is int:
        written = r"\d[\d_]*"
    else:
        written = re.escape(leaf if isinstance(leaf, str) else json.dumps(leaf, default=str))
    pattern = rf"{re.escape(key)}[\"']?\s*[:=]\s*[\"']?({written})"
    return [match.span(1) for match in re.finditer(pattern, contents) if match[1]]
