"""The small Python program of a rehearsal: written line by line, pruned to what decides something, and compiled."""

import re
from collections import Counter
from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, Optional, Set

from .values import BLANK, Made, Moving, Unknown, moving_in

_VARIABLE = re.compile(r"\bv\d+\b")


class Line:
    """`kind` is `set`, `effect`, `jump`, `if`, `loop` or `function`. A jump leaves its `owner`."""

    def __init__(self, kind: str, code: str, target: str = "", owner: Optional["Line"] = None) -> None:
        self.kind, self.code, self.target, self.owner = kind, code, target, owner
        self.reads = set(_VARIABLE.findall(code))
        self.body: List[Line] = []
        self.orelse: List[Line] = []
        self.is_kept = False


def _walk(lines: List[Line]) -> Iterator[Line]:
    """Last first, and a block's lines before the block."""
    for line in reversed(lines):
        yield from _walk(line.orelse)
        yield from _walk(line.body)
        yield line


class Program:
    def __init__(self) -> None:
        self.names: Dict[str, Any] = {"BLANK": BLANK}
        self.lines: List[Line] = []
        self.block = self.lines
        self._variables = 0

    def variable(self, value: Any = BLANK) -> str:
        self._variables += 1
        name = f"v{self._variables}"
        self.names[name] = value
        return name

    def code_of(self, value: Any) -> str:
        kind = type(value)
        if kind is Moving:
            return str(value.code)
        if kind is Unknown:
            return "BLANK"
        if kind is Made:
            parts = "".join(f"{self.code_of(part)}, " for part in value)
            return f"({parts})" if value.is_tuple else f"[{parts}]"
        if kind is int or kind is bool or value is None:
            return f"({value!r})"
        self.names[f"k{id(value)}"] = value
        return f"k{id(value)}"

    def add(self, kind: str, code: str, target: str = "", owner: Optional[Line] = None) -> Line:
        self.block.append(Line(kind, code, target, owner))
        return self.block[-1]

    def held(self, value: Any) -> Any:
        """The value as it is now, whatever is assigned later."""
        if type(value) is Moving:
            return Moving(self.add("set", value.code, self.variable()).target)
        if type(value) is Unknown and value.parts:
            return Unknown([self.held(part) for part in value.parts], value.is_harmless)
        if type(value) is Made and any(moving_in(value)):
            copy = Made(map(self.held, value))
            copy.is_tuple = value.is_tuple
            return copy
        return value

    @contextmanager
    def inside(self, block: List[Line]) -> Iterator[None]:
        outer, self.block = self.block, block
        try:
            yield
        finally:
            self.block = outer

    def prune(self, wanted: Set[str], lasting: Set[str]) -> Set[str]:
        """Keeps what leads to an effect or to a wanted variable, and returns the variables that are still set."""
        self._keep(set(wanted))
        kept = [line for line in _walk(self.lines) if line.is_kept]
        uses = Counter(name for line in kept for name in (*line.reads, line.target) if name)
        for loop in kept:
            if loop.kind == "loop" and _is_always_the_same(loop, uses, lasting):
                loop.body, loop.orelse = [], []
        self._keep(set(wanted))
        return {line.target for line in _walk(self.lines) if line.is_kept}

    def _keep(self, needed: Set[str]) -> None:
        lines = list(_walk(self.lines))
        for line in lines:
            line.is_kept = False
        is_settled = False
        while not is_settled:
            is_settled = True
            for line in lines:
                if not line.is_kept and _is_needed(line, needed):
                    line.is_kept, is_settled = True, False
                    needed |= line.reads

    @property
    def decides_something(self) -> bool:
        return any(line.is_kept and line.kind == "effect" for line in _walk(self.lines))

    def compile(self, state: List[str]) -> None:
        """Defines `turn(item, number)` and `state()` among the names."""
        targets = {line.target for line in _walk(self.lines) if line.is_kept and line.target}
        shared = f"global {', '.join(['path', 'v0', 'vturn', *sorted(targets)])}"
        functions = [line for line in _walk(self.lines) if line.kind == "function" and line.is_kept]
        text = [f"def state(): return ({''.join(name + ', ' for name in state)})"]
        for function in functions:
            text += [f"def f{id(function)}():", f" {shared}", *_text_of(function.body, " ")]
        text += ["def turn(item, number):", f" {shared}", " v0, vturn, path = item, number, 0"]
        text += [*_text_of(self.lines, " "), " return path"]
        exec("\n".join(text), self.names)


def _is_needed(line: Line, needed: Set[str]) -> bool:
    if line.kind == "set":
        return line.target in needed
    if line.kind == "jump":
        return line.owner is not None and line.owner.is_kept
    return line.kind == "effect" or any(inner.is_kept for inner in (*line.body, *line.orelse))


def _is_always_the_same(loop: Line, uses: Any, lasting: Set[str]) -> bool:
    """Such a loop does in every turn what it did in those that ran, so there is no need to go round it."""
    inner = [line for line in _walk([loop]) if line.is_kept]
    own = Counter(name for line in inner for name in (*line.reads, line.target) if name)
    written = {line.target for line in inner}
    is_closed = all(name in written and name not in lasting and uses[name] == count for name, count in own.items())
    leaves = any(line.kind == "jump" and line.owner not in inner for line in inner)
    moves = any(word in line.code for line in inner for word in ("draw(", "pull(", "vturn"))
    return is_closed and not leaves and not moves and not _always_stops(loop)


def _always_stops(line: Line) -> bool:
    if line.kind == "if" and line.code != "True":
        return False
    return line.code.startswith("raise ") or any(map(_always_stops, line.body))


def _text_of(lines: List[Line], indent: str) -> List[str]:
    text: List[str] = []
    for line in lines:
        if not line.is_kept:
            continue
        if line.kind == "set":
            text.append(f"{indent}{line.target} = {line.code}")
        elif line.kind == "function":
            text.append(f"{indent}f{id(line)}()")
        elif line.kind == "if":
            text += [f"{indent}if {line.code}:", *_text_of(line.body, indent + " ")]
            text += [f"{indent}else:", *_text_of(line.orelse, indent + " ")]
        elif line.kind == "loop":
            text += [f"{indent}for {line.target} in {line.code}:", *_text_of(line.body, indent + " ")]
            text += [f"{indent}else:", *_text_of(line.orelse, indent + " ")]
        else:
            text.append(indent + line.code)
    return text or [f"{indent}pass"]
