"""Counts, lists and exit statuses in words."""

from collections.abc import Iterable

DURING = {
    "setup": "while setting up",
    "input": "between steps",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the optimizer's step",
    "evaluation": "in evaluation",
    "saving": "while saving",
}


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(parts: Iterable[str], most: int | None, more: str = "more") -> str:
    found = list(parts)
    shown = found[:most]
    return ", ".join(shown) + (f" and {len(found) - len(shown):,} {more}" if shown != found else "")


def ending(status: int) -> str:
    return f"status {status}" if status > 0 else f"signal {-status}"
