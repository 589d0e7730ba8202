"""The errors that a kernel keeps."""

import re
import sys
from collections.abc import Iterator

from oomph.doctor.failures import explain
from oomph.verbs.report import read_error

_MAY_BE_MEMORY = re.compile(r"(?i)memory|alloc|exhausted|Dst tensor")


def is_out_of_memory(message: str) -> bool:
    failure = explain([read_error(message)]).failure if _MAY_BE_MEMORY.search(message) else None
    return failure is not None and failure.kind in ("device-oom", "host-oom")


def comes_of_a_shortage(error: BaseException) -> bool:
    """Whether it, or any error that led to it, is a shortage of memory."""
    return any(is_out_of_memory(f"{type(link).__name__}: {link}") for link in chain_of(error))


def last_error() -> BaseException | None:
    error = getattr(sys, "last_value", None)
    return error if isinstance(error, BaseException) and error.__traceback__ else None


def chain_of(error: BaseException) -> Iterator[BaseException]:
    """With those that led to it, each of which has a traceback of its own."""
    found = [error]
    for link in found:
        earlier = (link.__cause__, link.__context__, *getattr(link, "exceptions", ()))
        found += [other for other in earlier if isinstance(other, BaseException) and other not in found]
        yield link
