"""Reads a setting's value from the word that stands for it."""

import re

from oomph.model.knob import Value

NUMBER = r"\d[\d_]{0,11}"
_NUMBERS_IN_A_WORD = re.compile(rf"[\[(]?{NUMBER}(?:(?:, ?|x){NUMBER})*[\])]?")
_TRUTHS = {"true": True, "false": False}


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(int(part.replace("_", "")) for part in re.findall(NUMBER, text))


def value_of(word: str) -> Value:
    """Such as 64, 640x480, [256, 256], False or adamw."""
    if _NUMBERS_IN_A_WORD.fullmatch(word):
        return numbers_in(word)
    return _TRUTHS.get(word.lower(), word)
