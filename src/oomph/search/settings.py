"""Finds a job's settings: its flags, overrides such as `a.b=1`, settings files, and constants in its source."""

import ast
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile

from oomph.model.discovery import Discovery, Flag
from oomph.search.knobs import kind_of
from oomph.search.texts import BETWEEN, HUNDREDTHS, Place, Setting, Text, Value, command_text, read_text, shown_path

_SETTINGS_FILES = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".gin")
_SHELLS = ("sh", "bash", "zsh", "dash")
_MOST_SOURCES, _MOST_KEYS = 200, 1000
_HIGHEST_POWER = 32

Signatures = dict[str, tuple[str, ...]]  # the positional parameters of what is called by a name
_LIBRARIES: Signatures = {
    "DataLoader": ("dataset", "batch_size"),
    "batch": ("batch_size",),
    "padded_batch": ("batch_size",),
    "next_batch": ("batch_size",),
}

_WORD_STARTS, _WORD_ENDS = r"(?<![^\0\s])", r"(?![^\0\s\"';&|)])"
_GAP = r"(?:=|\0|(?:[ \t]|\\\r?\n)+)[\"']?"
_NUMBER = r"\d[\d_]{0,11}"
_LITERAL = rf"(?P<value>(?<=[\[(]){_NUMBER}(?:, ?{_NUMBER})+|{_NUMBER}|[Ff]alse|float32|fp32)"
_NUMBERS_IN_A_WORD = re.compile(rf"[\[(]?{_NUMBER}(?:(?:, ?|x){_NUMBER})*[\])]?")
_UNDEFINED_FLAG = re.compile(rf"{_WORD_STARTS}(?P<name>--?[A-Za-z][\w.-]*){_GAP}(?P<value>{_NUMBER}){_WORD_ENDS}")
_OVERRIDE = re.compile(rf"{_WORD_STARTS}\+*(?P<name>[A-Za-z_][\w.]*)=(?:\"?\$\{{\w+:?-|[\"'\[])?{_LITERAL}(?![\w.,])")
_KEY = re.compile(
    rf"(?<![\w.-])(?P<name>[A-Za-z_][\w.-]{{0,80}})[\"']?[ \t]*[:=][ \t]*(?:[\"']|[\[(])?{_LITERAL}(?![\w.:/-])"
)
_SECTION = re.compile(r"[ \t-]*[\"'\[]?([\w.-]+)(?:\]|[\"']?[ \t]*:[ \t]*\{?)[ \t]*(?:#.*)?\r?$")


def settings_of(command: Sequence[str], discoveries: Sequence[Discovery], input: tuple[int, ...] = ()) -> list[Setting]:
    """Those that a command can change come first. `input` is the shape that the model was trained on."""
    line = command_text(command)
    script = shell_script_of(command)
    texts = [line, *([script] if script else [])]
    found: list[Setting] = []
    for process in discoveries:
        spellings = {spelling for flag in process.flags for spelling in flag.spellings}
        found += filter(None, (_flag_setting(flag, spellings, process.command, texts) for flag in process.flags))
    for text in texts:
        for pattern in (_UNDEFINED_FLAG, _OVERRIDE):
            matches = [match for match in pattern.finditer(text.contents) if not _is_comment(text, match.start())]
            found += {match["name"]: _setting(match["name"], text, match) for match in matches}.values()
    found += _unset_flags(discoveries, input, texts, {kind_of(setting) for setting in found})
    words = [*command, *(word for process in discoveries for word in process.command)]
    words += [flag.value for process in discoveries for flag in process.flags if isinstance(flag.value, str)]
    sources = [*(word for word in words if word.endswith(".py")), *(f for p in discoveries for f in p.files)]
    trees = {text: _parsed(text) for text in map(read_text, list(dict.fromkeys(sources))[:_MOST_SOURCES]) if text}
    signatures = _signatures(filter(None, trees.values()))
    for source, tree in trees.items():
        found += _constants_in(source, tree, signatures) if tree else ()
        words += re.findall(r"[\"']([\w./-]{1,200}\.[a-z]{3,4})[\"']", source.contents)
    for path in dict.fromkeys(word.rpartition("=")[2] for word in words):
        if path.lower().endswith(_SETTINGS_FILES) and (file := read_text(path)):
            keys = list(islice(_keys_in(file), _MOST_KEYS + 1))
            counts = Counter(key.name for key in keys)
            # Records, such as annotations with a height and a width each, are data.
            found += [key for key in keys if counts[key.name] == 1 and len(keys) <= _MOST_KEYS]
    first: dict[object, Setting] = {}
    for setting in found:
        first.setdefault((setting.place.text.path, setting.place.start, setting.place.lead), setting)
    return sorted(first.values(), key=lambda setting: bool(setting.place.text.path))


def shell_script_of(command: Sequence[str]) -> Text | None:
    if os.path.basename(command[0]) in _SHELLS:
        return read_text(command[1]) if len(command) > 1 else None
    text = read_text(command[0]) if os.sep in command[0] else None
    return text if text and re.match(rf"#!.*\b(?:{'|'.join(_SHELLS)})\b", text.contents) else None


def _is_comment(text: Text, position: int) -> bool:
    before = text.contents[text.contents.rfind("\n", 0, position) + 1 : position][-500:]
    return bool(text.path and re.search(r"(?:^|\s)#", before))


def _setting(name: str, text: Text, match: re.Match[str]) -> Setting:
    word = match["value"]
    numbers = tuple(int(part.replace("_", "")) for part in word.split(",")) if word[0].isdigit() else ()
    return Setting(name, numbers or (False if word.lower() == "false" else word), Place(text, *match.span("value")))


def _unset_flags(
    discoveries: Sequence[Discovery], input: tuple[int, ...], texts: list[Text], known: set[str]
) -> Iterator[Setting]:
    """The script works out what a default of None stands for. The batch and a sequence's length show in its input."""
    seen = dict(zip(("batch", "size"), input if len(input) == 2 else input[:1], strict=False))
    for process in discoveries:
        for flag in (flag for flag in process.flags if flag.is_unset):
            place = _room_for(flag, flag.name, False, process.command, texts)
            setting = Setting(flag.name, (), place, flag.help, flag.choices) if place else None
            if setting and (kind := kind_of(setting)) in seen.keys() - known:
                yield setting._replace(value=(seen[kind],))


def _flag_setting(flag: Flag, spellings: set[str], arguments: Sequence[str], texts: list[Text]) -> Setting | None:
    if flag.value is None or (isinstance(flag.value, float) and flag.choices):
        return None
    value: Value = (flag.value,) if type(flag.value) is int else flag.value  # type: ignore[assignment]
    name, form = flag.name, ""
    is_overridden = not name.startswith("-") and any(word.lstrip("+").startswith(f"{name}=") for word in arguments)
    if is_overridden and not isinstance(flag.value, float):
        return None  # it is read from the command
    written = _GAP.join(map(str, value)) if isinstance(value, tuple) else re.escape(str(value))
    if is_fraction := isinstance(flag.value, float):
        written, value = r"[\d.]+(?:e-?\d+)?", (round(flag.value * HUNDREDTHS),)
        if value[0] / HUNDREDTHS != flag.value:
            return None
    if isinstance(value, str) and _NUMBERS_IN_A_WORD.fullmatch(value):
        form, value = value, tuple(int(part.replace("_", "")) for part in re.findall(_NUMBER, value))
    abbreviations = {name[:end] for end in range(3, len(name)) if name.startswith("--")} - spellings
    names = "|".join(map(re.escape, {*flag.spellings, *abbreviations}))
    joined = "".join(rf"|{short}(?=\d)" for short in flag.spellings if re.fullmatch(r"-\w", short))
    given = re.compile(rf"{_WORD_STARTS}(?:(?:{names}){_GAP}{joined})(?P<value>(?i:{written})){_WORD_ENDS}")
    for text in texts:
        start = _start_of_arguments(text, arguments) or 0
        if matches := [m for m in given.finditer(text.contents, start) if not _is_comment(text, m.start())]:
            return Setting(name, value, Place(text, *matches[-1].span("value")), flag.help, flag.choices, is_fraction)
    is_given = any(re.fullmatch(rf"(?:{names})(?:=.*)?", argument) for argument in arguments)
    place = _room_for(flag, name, is_given, arguments, texts)
    return Setting(name, value, place._replace(form=form), flag.help, flag.choices, is_fraction) if place else None


def _start_of_arguments(text: Text, arguments: Sequence[str]) -> int | None:
    """Just after the script's or the module's name. What comes before belongs to Python or to a launcher."""
    folder, file = os.path.split(arguments[0]) if arguments else ("", "")
    module = re.escape(os.path.basename(folder) if file == "__main__.py" else file.removesuffix(".py"))
    pattern = rf"(?<![\w-])(?:{re.escape(file)}|-m[\0\s]+(?:[\w.]+\.)?{module})[\"']?(?![^\0\s;&|])"
    ends = [match.end() for match in re.finditer(pattern, text.contents) if not _is_comment(text, match.start())]
    return ends[0] if file and ends else None


def _room_for(flag: Flag, name: str, is_given: bool, arguments: Sequence[str], texts: list[Text]) -> Place | None:
    """Of two mentions of a flag the last wins, so one that is given in some unknown way needs the end."""
    line = texts[0]
    for text in texts:
        start = _start_of_arguments(text, arguments)
        if start is None:
            continue
        word = text.contents[:start].rpartition(BETWEEN)[2] + text.contents[start:].partition(BETWEEN)[0]
        gap = " " if text.path or (re.search(r"\s", word) and not os.path.isfile(word)) else BETWEEN
        is_passed_on = text.path and re.search(r"\$\{?[@*]\}?\"?[ \t]*(?:$|[|>&;\r]|2>)", text.contents[start:], re.M)
        if not name.startswith("-") and gap == BETWEEN:
            # Overrides are positional, and argparse takes only one run of those.
            given = re.compile(r"\0[^-\0][^\0]*=[^\0]*").search(line.contents, start)
            start = given.end() if given else len(line.contents)
        elif not flag.leads and (gap == BETWEEN or is_passed_on):
            ending = re.search(r"\0--(?=\0|$)", line.contents[start:]) if text is line else None
            text, gap, start = line, BETWEEN, start + ending.start() if ending else len(line.contents)
        elif is_given:
            return None
        return Place(text, start, start, gap + name, gap * flag.takes_value if name.startswith("-") else "=")
    return None


def _keys_in(text: Text) -> Iterator[Setting]:
    """By lines, with no parser, so that one reader serves every format and a change keeps the comments."""
    sections: list[tuple[int, str]] = []
    for line in re.finditer(r"[^\r\n\ufeff]+", text.contents):
        body = re.split(r"(?:^|\s)(?:#|//)", line[0])[0]
        if not body.strip():
            continue
        indent = -1 if body.startswith("[") else len(body) - len(body.lstrip())
        sections = [section for section in sections if section[0] < indent]
        if opened := _SECTION.match(body):
            sections.append((indent, opened[1]))
        for match in _KEY.finditer(text.contents, line.start(), line.start() + len(body)):
            yield _setting(".".join([*(name for _, name in sections), match["name"]]), text, match)


def _parsed(text: Text) -> ast.Module | None:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(text.encoded())
    return None


def _signatures(trees: Iterable[ast.Module]) -> Signatures:
    """A name that is defined in two ways has none."""
    own: Signatures = {}
    for owner in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Module | ast.ClassDef)):
        for function in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            name = getattr(owner, "name", "") if function.name == "__init__" else function.name
            given = (*function.args.posonlyargs, *function.args.args)
            parameters = tuple(parameter.arg for parameter in given if parameter.arg not in ("self", "cls"))
            own[name] = parameters if own.get(name, parameters) == parameters else ()
    return _LIBRARIES | own


def _constants_in(text: Text, tree: ast.Module, signatures: Signatures) -> Iterator[Setting]:
    lines, starts = text.encoded().splitlines(keepends=True), [0]
    for line in lines:
        starts.append(starts[-1] + len(line.decode("utf-8", "surrogateescape")))
    for name, node in _assignments(tree, text, signatures):
        with suppress(ValueError, TypeError, SyntaxError):
            value = _product(node) if isinstance(node, ast.BinOp) else ast.literal_eval(node)
            numbers = tuple(value) if isinstance(value, list | tuple) else (value,)
            if value is False or (numbers and all(type(number) is int and number > 0 for number in numbers)):
                before = lines[node.lineno - 1].removeprefix(b"\xef\xbb\xbf")[: node.col_offset]
                start = starts[node.lineno - 1] + len(before.decode("utf-8", "surrogateescape"))
                start += node.lineno == 1 and text.contents.startswith("\ufeff")
                end = start + (node.end_col_offset or 0) - node.col_offset
                written = text.contents[start:end]
                if isinstance(node, ast.BinOp) and node.lineno == node.end_lineno:
                    yield Setting(name, numbers, Place(text, start, end, form=str(value)))
                elif written == "False" or tuple(map(int, re.findall(_NUMBER, written))) == numbers:
                    yield Setting(name, value is not False and numbers, Place(text, start, end))


def _product(node: ast.expr) -> int:
    """Such as 8 * 32 or 2 ** 6."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        return node.value
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return _product(node.left) * _product(node.right)
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow) and isinstance(node.left, ast.Constant):
        base, power = _product(node.left), _product(node.right)
        if power <= _HIGHEST_POWER:
            return int(base**power)
    raise ValueError


def _assignments(tree: ast.Module, text: Text, signatures: Signatures) -> Iterator[tuple[str, ast.expr]]:
    """At the top level and in its classes; and a batch size anywhere, since it is often written into a call."""
    pending: list[ast.stmt] = list(tree.body)
    for node in pending:
        if isinstance(node, ast.ClassDef | ast.If):
            pending += node.body
    top: set[ast.AST] = set(pending)
    top |= {node.value for node in pending if isinstance(node, ast.Assign) and isinstance(node.value, ast.Dict)}
    for part in ast.walk(tree):
        for name, value in (*_bindings(part), *_positional(part, signatures)):
            if name and value and part in top:
                yield name, value
            elif value and name.lower().endswith("batch_size"):
                yield f"{name} at {shown_path(text.path)}:{value.lineno}", value


def _positional(node: ast.AST, signatures: Signatures) -> Iterable[tuple[str, ast.expr]]:
    if not isinstance(node, ast.Call):
        return ()
    called = getattr(node.func, "id", "") or getattr(node.func, "attr", "")
    placed = takewhile(lambda argument: not isinstance(argument, ast.Starred), node.args)
    return zip(signatures.get(called, ()), placed, strict=False)


def _bindings(node: ast.AST) -> Iterator[tuple[str, ast.expr | None]]:
    pairs: Iterable[tuple[ast.AST | None, ast.expr | None]] = ()
    if isinstance(node, ast.Assign | ast.AnnAssign):
        target, value = node.targets[0] if isinstance(node, ast.Assign) else node.target, node.value
        pairs = [(target, value)]
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple) and len(target.elts) == len(value.elts):
            pairs = zip(target.elts, value.elts, strict=True)
    elif isinstance(node, ast.keyword):
        pairs = [(node, node.value)]
    elif isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
    elif isinstance(node, ast.arguments):
        pairs = zip(node.args[::-1], node.defaults[::-1], strict=False)
    for named, given in pairs:
        names = (getattr(named, field, None) for field in ("id", "attr", "arg", "value"))
        yield next((name for name in names if isinstance(name, str)), ""), given
