"""The settings in a command, and in a shell script that is the command."""

import os
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from oomph.model.command import Command
from oomph.model.discovery import Discovery, Flag
from oomph.model.edit import BETWEEN, Text, command_text, read_text
from oomph.model.knob import HUNDREDTHS, Knob, Place, Value
from oomph.settings.values import NUMBER, value_of

_SHELLS = ("sh", "bash", "zsh", "dash")
_WORD_STARTS, _WORD_ENDS = r"(?<![^\0\s])", r"(?![^\0\s\"';&|)])"
_GAP = r"(?:=|\0|(?:[ \t]|\\\r?\n)+)[\"']?"
_LITERAL = rf"(?P<value>(?<=[\[(]){NUMBER}(?:, ?{NUMBER})+|{NUMBER}|[Ff]alse|[Tt]rue|float32|fp32)"
_UNDEFINED_FLAG = re.compile(rf"{_WORD_STARTS}(?P<name>--?[A-Za-z][\w.-]*){_GAP}{_LITERAL}{_WORD_ENDS}")
_OVERRIDE = re.compile(rf"{_WORD_STARTS}\+*(?P<name>[A-Za-z_][\w.]*)=(?:\"?\$\{{\w+:?-|[\"'\[])?{_LITERAL}(?![\w.,])")
_PASSES_ARGUMENTS_ON = re.compile(r"\$\{?[@*]\}?\"?[ \t]*(?:$|[|>&;\r]|2>)", re.M)


def knobs_in_command(command: Sequence[str], discoveries: Sequence[Discovery]) -> list[Knob]:
    """Those that the job's parser defines, and then any others that are written there."""
    texts = list(filter(None, (command_text(command), _shell_script_of(Command.read(command).job))))
    notebook = Command.read(command).notebook
    places = [*texts, *filter(None, [read_text(notebook or "")])]  # its `!` lines are commands too
    found = [knob for process in discoveries for flag in process.flags if (knob := _knob_of(flag, process, places))]
    for text in texts:
        for pattern in (_UNDEFINED_FLAG, _OVERRIDE):
            last = {match["name"]: match for match in _matches(pattern, text)}
            found += [Knob(name, value_of(m["value"]), Place(text, *m.span("value"))) for name, m in last.items()]
    return found


def _shell_script_of(command: Sequence[str]) -> Text | None:
    if os.path.basename(command[0]) in _SHELLS:
        path = next((word for word in command[1:] if not word.startswith("-")), None)
        return read_text(path) if path else None
    text = read_text(command[0]) if os.sep in command[0] else None
    return text if text and re.match(rf"#!.*\b(?:{'|'.join(_SHELLS)})\b", text.contents) else None


def _matches(pattern: re.Pattern[str], text: Text, start: int = 0) -> Iterator[re.Match[str]]:
    """Those that are not in a comment, nor on the line that writes a cell to a file."""
    for match in pattern.finditer(text.contents, start):
        before = text.contents[text.contents.rfind("\n", 0, match.start()) + 1 : match.start()][-500:]
        if not (text.path and re.search(r"(?:^|\s)#|^%%", before)):
            yield match


def _knob_of(flag: Flag, process: Discovery, texts: list[Text]) -> Knob | None:
    value: Value | None
    if isinstance(flag.value, float):
        value = (round(flag.value * HUNDREDTHS),)
        if flag.choices or value[0] / HUNDREDTHS != flag.value:
            return None
    elif isinstance(flag.value, str):
        value = value_of(flag.value)
    elif flag.value is None and not flag.is_unset:
        return None
    else:
        value = flag.value if isinstance(flag.value, bool | tuple | None) else (flag.value,)
    place = _place_of(flag, process, texts)
    if place is None:
        return None
    if isinstance(flag.value, str) and isinstance(value, tuple):
        place = replace(place, form=flag.value)
    aliases = tuple(spelling for spelling in flag.spellings if spelling != flag.name)
    return Knob(flag.name, value, place, flag.help, flag.choices, isinstance(flag.value, float), aliases=aliases)


def _place_of(flag: Flag, process: Discovery, texts: list[Text]) -> Place | None:
    taken = {spelling for other in process.flags for spelling in other.spellings}
    abbreviations = {flag.name[:end] for end in range(3, len(flag.name)) if flag.name.startswith("--")} - taken
    spellings = sorted({*flag.spellings, *abbreviations})
    names = "|".join(map(re.escape, spellings))
    if any(spelling in text.contents for spelling in spellings for text in texts):
        joined = "".join(rf"|{short}(?=\d)" for short in flag.spellings if re.fullmatch(r"-\w", short))
        given = re.compile(rf"{_WORD_STARTS}\+*(?:(?:{names}){_GAP}{joined})(?P<value>{_written(flag)}){_WORD_ENDS}")
        for text in texts:
            if matches := list(_matches(given, text, _start_of_arguments(text, process.command) or 0)):
                return Place(text, *matches[-1].span("value"))
    is_given = any(argument.lstrip("+").partition("=")[0] in spellings for argument in process.command)
    return _room_for(flag, is_given, process.command, texts)


def _written(flag: Flag) -> str:
    """A pattern for its present value."""
    if isinstance(flag.value, float):
        return r"[\d.]+(?:e-?\d+)?"
    if isinstance(flag.value, tuple):
        return _GAP.join(map(str, flag.value))
    return f"(?i:{re.escape(str(flag.value))})"


def _start_of_arguments(text: Text, arguments: Sequence[str]) -> int | None:
    """Just after the script's or the module's name. What comes before belongs to Python or to a launcher."""
    folder, file = os.path.split(arguments[0]) if arguments else ("", "")
    if not file:
        return None
    module = re.escape(os.path.basename(folder) if file == "__main__.py" else file.removesuffix(".py"))
    pattern = re.compile(rf"(?<![\w-])(?:{re.escape(file)}|-m[\0\s]+(?:[\w.]+\.)?{module})[\"']?(?![^\0\s;&|])")
    return next((match.end() for match in _matches(pattern, text)), None)


def _room_for(flag: Flag, is_given: bool, arguments: Sequence[str], texts: list[Text]) -> Place | None:
    """Of two mentions of a flag the last wins, so one that is given in some unknown way needs the end."""
    line, is_override = texts[0], not flag.name.startswith("-")
    for text in texts:
        start = _start_of_arguments(text, arguments)
        if start is None:
            continue
        word = text.contents[:start].rpartition(BETWEEN)[2] + text.contents[start:].partition(BETWEEN)[0]
        gap = " " if text.path or (re.search(r"\s", word) and not os.path.isfile(word)) else BETWEEN
        is_passed_on = text.path and _PASSES_ARGUMENTS_ON.search(text.contents, start)
        if is_override and gap == BETWEEN:
            # Overrides are positional, and argparse takes only one run of those.
            others = re.compile(r"(?:\0[^-\0][^\0]*=[^\0]*)+").search(line.contents, start)
            start = others.end() if others else len(line.contents)
        elif not flag.leads and (gap == BETWEEN or is_passed_on):
            ending = re.search(r"\0--(?=\0|$)", line.contents[start:]) if text is line else None
            text, gap, start = line, BETWEEN, start + ending.start() if ending else len(line.contents)
        elif is_given:
            return None
        before_value = gap if flag.takes_value else ""
        return Place(text, start, start, lead=gap + flag.name, gap="=" if is_override else before_value)
    return None
