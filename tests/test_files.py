"""Files as people save them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oomph.files.decoding import decode, encoding_of
from oomph.files.notebooks import NotANotebookError, read_notebook
from oomph.lint.source import Source

TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"))


@given(TEXTS, st.sampled_from(["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]))
def test_text_with_a_mark_and_any_utf_8_are_read_as_written(text, encoding):
    assert decode(f"\ufeff{text}".encode(encoding)) == decode(text.encode()) == text


@given(st.binary() | st.binary().map(b"\xff\xfe".__add__) | st.binary().map(b"\xef\xbb\xbf".__add__))
def test_any_bytes_can_be_written_back_unchanged(data):
    assert data.decode(encoding_of(data)).encode(encoding_of(data)) == data


@pytest.mark.parametrize("text", ["é", "C:\\Users\\José\\train.py", "\u201c5 \u20ac\u201d à Zürich\r\n" * 900])
def test_windows_1252(text):
    assert decode(text.encode("cp1252")) == text


@pytest.mark.parametrize(("encoding", "word"), [("gbk", "中文"), ("shift_jis", "表示"), ("cp1251", "размер")])
def test_python_is_read_in_the_encoding_that_it_declares(encoding, word):
    text = f"# -*- coding: {encoding} -*-\nname = '{word}'\n"
    source = Source("a.py", text.encode(encoding))
    assert (source.text, source.edited([])) == (text, source.data)


@pytest.mark.parametrize("declared", ["utf-8", "nonsense", "hex", "utf-16"])
def test_a_wrong_declaration_is_passed_over(declared):
    text = f"# coding: {declared}\nname = 'é'\n"
    assert decode(text.encode("cp1252"), is_python=True) == text


def test_a_notebook_in_either_format_and_with_what_json_lacks():
    outputs = [{"text": ["half \ud83d"], "data": {"plot": [float("nan")]}}, {"ename": "MemoryError"}]
    new = {"cells": [{"cell_type": "code", "source": ["a = NaN"], "outputs": outputs}]}
    old = {"worksheets": [{"cells": [{"cell_type": "code", "input": ["a = NaN"], "outputs": outputs}]}]}
    for stored in (new, old):
        (cell,) = read_notebook(json.dumps(stored).encode("utf-8-sig")).cells
        assert (cell.source or cell.input, cell.outputs()[1].ename) == (["a = NaN"], "MemoryError")
        assert Source("a.ipynb", json.dumps(stored).encode("utf-16")).code == "a = NaN"


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b'{"cells": 1}', b'{"cells": [', b"{\xff}", b"[" * 99_999])
def test_what_is_no_notebook(data):
    with pytest.raises(NotANotebookError):
        read_notebook(data)
