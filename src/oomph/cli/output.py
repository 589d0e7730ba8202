"""What every command shares: the output options, the exit statuses and the way errors look."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO, TypeVar

import click

from oomph.masks import mask
from oomph.model.errors import CannotStartError, OomphError
from oomph.model.report import Report
from oomph.report import FORMATS, render
from oomph.report.safe import one_line

EXIT_STATUS = {"ok": 0, "fits": 0, "problem": 1, "does-not-fit": 1, "cannot-tell": 3}
EXIT_BAD_INPUT = 2
_WIDEST = 100
_FORMAT_OF = {".html": "html", ".htm": "html", ".json": "json", ".md": "markdown", ".sarif": "sarif"}

_Command = TypeVar("_Command", bound=Callable[..., None])


def output_options(command: _Command, formats: tuple[str, ...] = FORMATS) -> _Command:
    command = click.option("-v", "--verbose", is_flag=True, help="Show every finding, remedy and figure.")(command)
    command = click.option("-o", "--output", metavar="FILE", is_eager=True, help="Write the report to FILE.")(command)

    def chosen(context: click.Context, _: click.Parameter, format: str | None) -> str:
        implied = _FORMAT_OF.get(os.path.splitext(context.params.get("output") or "")[1].lower())
        return format or (implied if implied and implied in formats else "text")

    help = "Default: what FILE's suffix says, else text."
    return click.option("--format", type=click.Choice(formats), callback=chosen, help=help)(command)


@contextmanager
def errors_reported() -> Iterator[None]:
    try:
        yield
    except OomphError as error:
        show_error(error)
        sys.exit(error.status if isinstance(error, CannotStartError) else EXIT_BAD_INPUT)


def show_error(error: OomphError) -> None:
    _write(sys.stderr, f"oomph: {one_line(mask(error.message))}\n{one_line(mask(error.hint))}\n")


def show_notice(text: str) -> None:
    _write(sys.stderr, f"oomph: {one_line(mask(text))}\n")


def refuse_unwritable(output: str | None) -> None:
    """Before a long job, not after it."""
    if output and output != "-":
        target = output if os.path.exists(output) else os.path.dirname(output) or "."
        if os.path.isdir(output) or not os.access(target, os.W_OK):
            raise OomphError(f"Cannot write {output}.", "Give -o a file in a folder that exists and can be written.")


def refuse_to_overwrite(output: str | None, inputs: Iterable[str]) -> None:
    for path in inputs if output else ():
        with suppress(OSError, ValueError):
            if output and os.path.samestat(os.stat(output), os.fstat(0) if path == "-" else os.stat(path)):
                raise OomphError(f"{output} is an input, and the report would replace it.", "Give -o another name.")
    _refuse_precious(output)


def _refuse_precious(output: str | None) -> None:
    if output and output != "-":
        from oomph.cli.replacing import precious_kind

        if kind := precious_kind(output):
            hint = "-o names the file that the report goes to. Give it another name, such as report.html."
            raise OomphError(f"{output} is {kind}, and the report would replace it.", hint)


def deliver(report: Report, format: str, output: str | None, verbose: bool, stream: TextIO) -> None:
    if output in (None, "-"):
        rendered = render(
            report,
            format,
            width=_width(stream),
            colour=_wants_colour(stream),
            blocks=_shows_blocks(stream),
            verbose=verbose,
            folder=_here(),
            is_terminal=stream is not None and stream.isatty(),
        )
    else:
        rendered = render(report, format, width=_WIDEST, verbose=verbose)
    deliver_text(rendered, output, stream)


def deliver_text(rendered: str, output: str | None, stream: TextIO) -> None:
    if output in (None, "-"):
        _write(stream, rendered)
        return
    _refuse_precious(output)  # the job may have made it meanwhile
    try:
        with open(str(output), "w", encoding="utf-8") as file:
            file.write(rendered)
    except OSError as error:
        raise OomphError(f"Cannot write {output}: {error.strerror}.", "Give -o a path that can be written.") from None


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "ascii"
    try:
        stream.write(text.encode(encoding, "replace").decode(encoding))
        stream.flush()
    except OSError as error:
        # Otherwise Python meets the same error again as it exits, and prints it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and stream is not sys.stderr:
            raise OomphError(f"Cannot write the report: {error.strerror}.", "Send it somewhere else.") from None


def _here() -> str:
    with suppress(OSError):  # the job may have removed it
        return os.getcwd()
    return ""


def _width(stream: TextIO) -> int:
    with suppress(KeyError, ValueError):
        return min(int(os.environ["COLUMNS"]) or _WIDEST, _WIDEST)
    with suppress(AttributeError, OSError, ValueError):
        return min(os.get_terminal_size(stream.fileno()).columns or _WIDEST, _WIDEST)
    return _WIDEST


def _wants_colour(stream: TextIO | None) -> bool:
    is_old_console = os.name == "nt" and "WT_SESSION" not in os.environ
    is_refused = bool(os.environ.get("NO_COLOR")) or os.environ.get("TERM") == "dumb" or is_old_console
    return stream is not None and stream.isatty() and not is_refused


def _shows_blocks(stream: TextIO | None) -> bool:
    """What is piped may end up anywhere, so it stays ASCII."""
    if stream is None or not stream.isatty() or os.environ.get("TERM") in ("dumb", "linux"):
        return False
    return (stream.encoding or "").lower() in ("utf-8", "utf8")
