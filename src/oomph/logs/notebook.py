"""A Jupyter notebook's saved outputs, as one log."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from oomph.files.notebooks import NotANotebookError, Output, read_notebook
from oomph.model.errors import OomphError
from oomph.model.units import MIB, format_bytes

MAX_BYTES = 100 * MIB


def saved_outputs(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    """Sources are left out: code that handles an error quotes its message."""
    raw = bytearray()
    for chunk in chunks:
        raw += chunk
        if len(raw) > MAX_BYTES:
            raise OomphError(
                f"{name} is a notebook of more than {format_bytes(MAX_BYTES)}.",
                "Copy the failing cell's output into a text file, and pass that.",
            )
    try:
        outputs = [output for cell in read_notebook(raw).cells for output in cell.outputs()]
    except NotANotebookError:
        yield from _in_pieces(memoryview(raw))  # one that was cut short is still a JSON-escaped log
        return
    has_text = False
    for output in outputs:
        for piece in _text_of(output):
            has_text = has_text or bool(piece.strip())
            yield piece
        yield b"\n"
    if not has_text:
        raise OomphError(
            f"{name} is a notebook with no saved output.",
            "Run it until it fails, save it with the outputs showing, and try again.",
        )


def _text_of(output: Output) -> Iterable[bytes]:
    if output.ename or output.traceback:
        shown = "\n".join(output.traceback)
        # Colab and others cut the traceback's copy of the message, or leave it out.
        return [(shown if output.evalue in shown else f"{shown}\n{output.ename}: {output.evalue}").encode()]
    escaped = memoryview(output.data.text if output.data else output.text)
    if len(escaped) <= MIB:  # decoding a list of lines takes many times its size
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return ["".join(msgspec.json.decode(escaped, type=str | list[str])).encode()]
    return _in_pieces(escaped)


def _in_pieces(data: memoryview) -> Iterator[bytes]:
    return (bytes(data[start : start + MIB]) for start in range(0, len(data), MIB))
