"""What an expression can be while a rehearsal is written: a live object, a `Moving` value, or an `Unknown` one."""

import enum
import numbers
from typing import Any, Iterator, NoReturn, Optional, Sequence, Tuple

_MOST_CHECKED = 64


class Moving:
    """A value that differs between turns. `code` computes it."""

    def __init__(self, code: str) -> None:
        self.code = code


class Unknown:
    """A value that only a real turn has, such as a tensor. `parts` are the moving values that went into it."""

    def __init__(self, parts: Sequence[Moving] = (), is_harmless: bool = False, whole: Optional[Moving] = None) -> None:
        self.whole = whole  # of which it is an attribute
        self.parts = tuple(parts)
        self.is_harmless = is_harmless  # a file, a text or the like, whose methods touch no device


class Made(list):  # type: ignore[type-arg]
    """A tuple or a list that the turn itself makes, of any kinds of value."""

    is_tuple = False


UNKNOWN, HARMLESS = Unknown(), Unknown(is_harmless=True)


def made(parts: Any, is_tuple: bool) -> Made:
    result = Made(parts)
    result.is_tuple = is_tuple
    return result


def moving_in(*values: Any) -> Iterator[Moving]:
    for value in values:
        if type(value) is Moving:
            yield value
        elif type(value) is Unknown:
            yield from value.parts
        elif type(value) is Made:
            yield from moving_in(*value)


def unknown_from(*values: Any) -> Unknown:
    parts = list({part.code: part for part in moving_in(*values)}.values())
    return Unknown(parts) if parts else UNKNOWN


def is_scalar(value: Any) -> bool:
    return value is None or issubclass(type(value), (numbers.Number, str, bytes, enum.Enum))


def is_plain(value: Any) -> bool:
    """Whether Python's operators can be applied to it with no cost and no side effect."""
    kind = type(value)
    if kind is Moving or kind is range or kind is slice or is_scalar(value):
        return True
    if kind is dict:
        return is_plain(list(value.values())[:_MOST_CHECKED])
    if kind in (Made, list, tuple, set, frozenset):
        return all(is_plain(part) for part, _ in zip(value, range(_MOST_CHECKED)))
    if kind.__module__ == "numpy":  # a schedule, perhaps
        return getattr(value, "ndim", 2) <= 1
    return False


def is_same(one: Any, other: Any) -> bool:
    if type(one) is Made and type(other) is Made:
        return len(one) == len(other) and all(map(is_same, one, other))
    return one is other or (type(one) is type(other) and is_scalar(one) and bool(one == other))


class Stop(Exception):
    """The turn has to really run. `leaves` says that it may be the loop's last."""

    def __init__(self, site: Optional[str], leaves: bool, is_news: bool = True) -> None:
        self.site, self.leaves = site, leaves
        self.is_news = (
            is_news  # otherwise the turn is like the others, and is wanted only for the numbers that it reads
        )


class Unsupported(Exception):
    """The turn cannot be rehearsed."""


class _Blank:
    """An unknown value while a rehearsal runs. Whatever is computed from it is blank too."""

    def _blank(self, *others: Any) -> "_Blank":
        return self

    __hash__ = object.__hash__
    __array_priority__ = 1000

    def __iter__(self) -> NoReturn:
        raise TypeError("a blank has no items")


_OPERATORS: Tuple[str, ...] = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
)
for _name in (*_OPERATORS, *(f"r{name}" for name in _OPERATORS), "lt", "le", "gt", "ge", "eq", "ne", "neg", "getitem"):
    setattr(_Blank, f"__{_name}__", _Blank._blank)
BLANK = _Blank()
