"""Reads each kind of parser once it has parsed. Hugging Face's is argparse, and `tf.app.flags` is absl."""

import enum
import re
import sys
from typing import Any, Dict, Iterator, List

from ..core import sites
from ..core.masks import mask_text

Flags = Iterator[Dict[str, Any]]

_LONGEST_HELP, _MOST_CHOICES, _MOST_SIDES = 200, 100, 5
SETTINGS_FILE = re.compile(r".*\.(?i:json|ya?ml|toml|ini|cfg|gin|py)")
_USEFUL_TEXT = re.compile(r"[\[(]?\d{1,5}(?:(?:, ?|x)\d{1,5}){0,4}[\])]?|" + SETTINGS_FILE.pattern)
_NAMES_A_KIND = re.compile(r"(?:precision|dtype|\bopt|optim|optimi[sz]er)$", re.I)


def _flag(spellings: Any, value: Any, help: Any, choices: Any, takes_value: bool, leads: bool) -> Dict[str, Any]:
    value = value.value if isinstance(value, enum.Enum) else value
    choices = list(map(str, choices)) if isinstance(choices, (list, tuple, set, dict)) else []
    is_kept = _may_bear_on_memory(" ".join(spellings), value, choices)
    return {
        "spellings": list(spellings),
        "value": (list(value) if isinstance(value, (list, tuple)) else value) if is_kept else None,
        "help": mask_text(str(help or ""))[:_LONGEST_HELP],
        "choices": choices[:_MOST_CHOICES] if is_kept or value is None else [],
        "takes_value": takes_value,
        "leads": leads,
        "is_unset": value is None,
    }


def _may_bear_on_memory(name: str, value: Any, choices: List[str]) -> bool:
    """No other value is written down, since any text may be a secret."""
    if type(value) is bool:
        return True
    if type(value) in (int, str) and any(mask_text(f"{word}={value}") != f"{word}={value}" for word in name.split()):
        return False
    if type(value) is str:
        return value in choices or bool(_USEFUL_TEXT.fullmatch(value) or _NAMES_A_KIND.search(name))
    if isinstance(value, (list, tuple)):
        return 0 < len(value) <= _MOST_SIDES and all(type(part) is int for part in value)
    return type(value) is int or (type(value) is float and 0 < value <= 1)


def _argparse(result: Any, parser: Any, *args: Any, **kwargs: Any) -> Flags:
    leads = any(action.nargs in ("A...", "...") for action in parser._actions)
    for action in parser._actions:
        if action.option_strings:
            value = getattr(result[0], action.dest, None)
            is_bare = action.nargs == 0 or (action.nargs == "?" and action.const is True)
            if action.nargs != 0 or action.const in (True, None):  # else it turns something off
                yield _flag(action.option_strings, value, action.help, action.choices, not is_bare, leads)


def _absl(result: Any, values: Any, *args: Any, **kwargs: Any) -> Flags:
    for module, flags in values.flags_by_module_dict().items():
        if module == sys.argv[0] or sites.is_users(sites.file_of(sys.modules.get(module))):
            for flag in flags:
                spellings = [f"--{flag.name}", f"-{flag.name}"] + [f"-{flag.short_name}"] * bool(flag.short_name)
                choices = getattr(flag.parser, "enum_values", None)
                value = ",".join(map(str, flag.value)) if "comma" in flag.flag_type() and flag.value else flag.value
                yield _flag(spellings, value, flag.help, choices, not flag.boolean, False)


def _click(result: Any, command: Any, context: Any, *args: Any, **kwargs: Any) -> Flags:
    for option in command.params:
        if option.param_type_name == "option":
            value, choices = context.params.get(option.name), getattr(option.type, "choices", None)
            yield _flag(option.opts, value, option.help, choices, not option.is_flag, hasattr(command, "commands"))


def _hydra(result: Any, *args: Any, **kwargs: Any) -> Flags:
    """The composed settings. Those of `hydra.compose()` do not come from the command."""
    sections = [("", sys.modules["omegaconf"].OmegaConf.to_container(result, resolve=False))]
    for prefix, section in sections if kwargs.get("from_shell", True) else ():
        for key, value in section.items():
            name = f"{prefix}{key}"
            if isinstance(value, dict):
                sections += [(name + ".", value)] * (name != "hydra")
            else:
                value = str(value).replace(" ", "") if isinstance(value, list) else value
                yield _flag([name], value, "", None, True, False)


PARSERS: Any = (
    ("argparse", "ArgumentParser", "parse_known_args", _argparse),
    ("absl.flags._flagvalues", "FlagValues", "__call__", _absl),
    ("click.core", "Command", "parse_args", _click),
    ("hydra._internal.hydra", "Hydra", "compose_config", _hydra),
)
