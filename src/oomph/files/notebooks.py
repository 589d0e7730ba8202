"""The one reader of Jupyter notebooks, in format 4 or 3. Outputs can be huge, so they stay unparsed until asked for."""

import codecs
import re

import msgspec

_NO_TEXT = msgspec.Raw(b'""')


class NotANotebookError(ValueError):
    pass


class _Data(msgspec.Struct):
    text: msgspec.Raw = msgspec.field(default=_NO_TEXT, name="text/plain")


class Output(msgspec.Struct):
    """A stream's text, a value's, or an error."""

    text: msgspec.Raw = _NO_TEXT
    data: _Data | None = None
    traceback: list[str] = []
    ename: str = ""
    evalue: str = ""


class Cell(msgspec.Struct):
    cell_type: str = ""
    source: str | list[str] | None = None
    input: str | list[str] | None = None  # format 3's name for a code cell's source
    execution_count: object = None
    saved: msgspec.Raw = msgspec.field(default=msgspec.Raw(b"[]"), name="outputs")

    def outputs(self) -> list[Output]:
        try:
            return msgspec.json.decode(self.saved, type=list[Output])
        except (ValueError, RecursionError) as error:
            raise NotANotebookError(str(error)) from None


class _Worksheet(msgspec.Struct):
    cells: list[Cell]


class _Kernel(msgspec.Struct):
    language: object = "python"


class _Metadata(msgspec.Struct):
    kernelspec: _Kernel = msgspec.field(default_factory=_Kernel)
    oomph_kernel_folder: str | None = None


class _Stored(msgspec.Struct):
    cells: list[Cell] | None = None
    worksheets: list[_Worksheet] | None = None
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


class Notebook(msgspec.Struct):
    cells: list[Cell]
    is_python: bool
    kernel_folder: str | None  # only in one that `%oomph` made from a kernel's history: where that kernel started


def looks_like_one(head: bytes) -> bool:
    head = head.removeprefix(codecs.BOM_UTF8).lstrip()
    return head.startswith(b"{") and bool(re.search(rb'"(?:cells|nbformat|kernelspec)"\s*:', head))


def read_notebook(data: bytes | bytearray) -> Notebook:
    """`data` is in UTF-8."""
    try:
        stored = _parsed(memoryview(data)[len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0 :])
    except (ValueError, RecursionError) as error:
        raise NotANotebookError(str(error)) from None
    if stored.cells is None and stored.worksheets is None:
        raise NotANotebookError("it holds no list of cells")
    cells = stored.cells or [cell for sheet in stored.worksheets or () for cell in sheet.cells]
    is_python = str(stored.metadata.kernelspec.language).lower().startswith("python")
    return Notebook(cells, is_python, stored.metadata.oomph_kernel_folder)


def _parsed(data: memoryview) -> _Stored:
    try:
        return msgspec.json.decode(data, type=_Stored)
    except msgspec.DecodeError as error:
        if isinstance(error, msgspec.ValidationError) or "truncated" in str(error):
            raise
        import json

        # Python writes a plot's NaN and half an emoji into the file, though JSON has neither.
        loose = json.loads(bytes(data), parse_constant=lambda _: None)
        return msgspec.json.decode(json.dumps(loose, ensure_ascii=False).encode(errors="replace"), type=_Stored)
