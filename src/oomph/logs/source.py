"""Bytes to text: compression, encodings, notebooks, and refusing what is no log."""

import codecs
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import BinaryIO

from oomph.files.decoding import decode, wide_encoding_of
from oomph.files.notebooks import looks_like_one
from oomph.logs.excerpt import excerpt
from oomph.logs.notebook import saved_outputs
from oomph.model.errors import EmptyLogError, OomphError

_READ_BYTES = 1 << 18
_SNIFF_BYTES = 1 << 13
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = 16 + zlib.MAX_WBITS
_COPY_THE_TEXT = "Copy the error as text, save it in a file, and pass that."
_UNPACK = "Unpack it and pass the log inside. Only gzip is read directly."
_OTHER_FORMATS = (
    ((b"\x89PNG", b"\xff\xd8\xff", b"GIF8"), "an image", _COPY_THE_TEXT),
    ((b"%PDF-",), "a PDF", _COPY_THE_TEXT),
    ((b"PK\x03\x04", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"), "an archive", _UNPACK),
)
# Terminals leave bells, backspaces and escapes in a log, and a crash can leave a run of NULs.
_NEVER_IN_TEXT = bytes([*range(1, 7), *range(14, 27), *range(28, 32)])
HOW_TO_CAPTURE = "Save both output streams of the job, then pass the file: python train.py > train.log 2>&1"


def read_text(stream: BinaryIO, name: str) -> tuple[str, list[str]]:
    """The parts of a log that matter, in bounded memory, and notes on how it was read."""
    notes: list[str] = []
    head, chunks = _peek(iter(lambda: stream.read(_READ_BYTES), b""))
    if head.startswith(_GZIP_MAGIC):
        head, chunks = _peek(_gunzip(chunks, name, notes))
    _refuse_other_formats(head, name)
    if encoding := wide_encoding_of(head):
        head, chunks = _peek(text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    if (len(head) - len(head.translate(None, _NEVER_IN_TEXT))) * 25 > len(head):
        raise _binary(name)
    if looks_like_one(head):
        chunks = saved_outputs(chunks, name)
    raw = excerpt(chunks, notes)
    text = decode(raw.replace(b"\0", b""))
    if not text.strip():
        raise _binary(name) if b"\0" in raw else EmptyLogError(f"{name} is empty.", HOW_TO_CAPTURE)
    return text, notes


def _binary(name: str) -> OomphError:
    return OomphError(f"{name} is binary data, not a text log.", HOW_TO_CAPTURE)


def _peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    taken = b""
    for chunk in chunks:
        taken += chunk
        if len(taken) >= _SNIFF_BYTES:
            break
    return taken[:_SNIFF_BYTES], chain([taken], chunks)


def _gunzip(chunks: Iterator[bytes], name: str, notes: list[str]) -> Iterator[bytes]:
    """Unlike the gzip module, this keeps all that precedes the damage: a killed job leaves a cut file."""
    inflater = zlib.decompressobj(_GZIP_WINDOW)
    produced = False
    try:
        for pending in chunks:
            while pending:
                if inflater.eof:
                    inflater = zlib.decompressobj(_GZIP_WINDOW)
                text = inflater.decompress(pending, _READ_BYTES)
                pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
                produced = produced or bool(text)
                yield text
        yield inflater.flush()
        if inflater.eof:
            return
    except zlib.error:
        pass
    if not produced:
        raise OomphError(f"{name} is a damaged gzip file.", "Copy it again, or pass the uncompressed log.")
    notes.append(f"{name} is a damaged or unfinished gzip file: only the part before the break was read.")


def _refuse_other_formats(head: bytes, name: str) -> None:
    for magic, what, hint in _OTHER_FORMATS:
        if head.startswith(magic):
            raise OomphError(f"{name} is {what}, not a text log.", hint)
