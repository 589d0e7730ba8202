"""The sizes of a data set's examples as it holds them, found without loading any: lengths of lists, texts and files."""

import numbers
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Iterator, List, NamedTuple, Optional, Sequence

from ..core.sites import attributes_of, is_users_class

_FILE_NAME = re.compile(r"[^\n]{1,400}\.\w{2,5}")
_MOST_FILES = 200_000  # beyond this, only a spread of them is looked at
_FILES_IN_A_SPREAD = 20_000
_DEEPEST, _FEW = 3, 32


class Column(NamedTuple):
    sizes: Sequence[float]  # one for each example
    is_data: bool  # the examples themselves; otherwise numbers, which may be lengths or labels
    is_whole: bool = True


def columns_of(dataset: Any, count: int, depth: int = 0) -> List[Column]:
    """Whatever in it has one entry for each example."""
    with suppress(Exception):  # a kind of table that is not understood gives no column
        return list(_columns(dataset, count, depth, []))
    return []


def has_rare_large_entries(entries: Any, have_batches_varied: bool) -> bool:
    """Whether a few batches of these are unlikely to show the largest. Entries of many sizes may all be resized."""
    for column in columns_of(entries, len(entries)) if len(entries) > _FEW else ():
        sizes = sorted(column.sizes) if column.is_data else [0]
        usual, large = sizes[len(sizes) // 2], sizes[len(sizes) * 9 // 10]
        if sizes[-1] > large and (have_batches_varied or usual == large):
            return True
    return False


def _columns(holder: Any, count: int, depth: int, folders: List[str]) -> Iterator[Column]:
    attributes = attributes_of(holder)
    if is_users_class(type(holder)):
        attributes = {**{name: value for name, value in vars(type(holder)).items() if name[:2] != "__"}, **attributes}
    if type(holder).__module__.startswith("datasets.") and "_data" in attributes:
        yield from _arrow_columns(holder)
    elif hasattr(holder, "iloc"):
        for values in [holder[name] for name in holder.columns] if hasattr(holder, "columns") else [holder]:
            yield from _columns(values.tolist(), count, depth, folders)
    elif "indices" in attributes and "dataset" in attributes:  # a subset
        chosen = [int(index) for index in holder.indices]
        for column in columns_of(holder.dataset, len(holder.dataset), depth):
            yield column._replace(sizes=[column.sizes[index] for index in chosen])
    elif "cumulative_sizes" in attributes:  # several, joined
        joined = [[c for c in columns_of(part, len(part), depth) if c.is_data] for part in holder.datasets]
        for columns in zip(*joined):
            yield Column([size for c in columns for size in c.sizes], True, all(c.is_whole for c in columns))
    elif hasattr(type(holder), "shape"):
        if len(holder.shape) > 1 and holder.shape[0] == count:
            yield Column([1] * count, True)
        elif tuple(holder.shape) == (count,):
            yield from _columns(holder.tolist(), count, depth, folders)
    elif isinstance(holder, (list, tuple)) and len(holder) == count and not _is_table(holder, count):
        yield from _list_columns(holder, folders)
    elif depth < _DEEPEST:
        parts = (
            holder
            if isinstance(holder, (list, tuple))
            else (holder if isinstance(holder, Mapping) else attributes).values()
        )
        parts = list({id(part): part for part, _ in zip(parts, range(64)) if not callable(part)}.values())
        folders = [*folders, *(os.fspath(part) for part in parts if _is_path(part) and os.path.isdir(part))]
        for part in parts:
            with suppress(Exception):
                yield from list(_columns(part, count, depth + 1, folders))


def _is_table(parts: Any, count: int) -> bool:
    return count <= 8 and all(hasattr(part, "__len__") and len(part) == count for part in parts)


def _is_path(value: Any) -> bool:
    return isinstance(value, os.PathLike) or (isinstance(value, str) and 0 < len(value) < 400 and "\0" not in value)


def _list_columns(entries: Any, folders: List[str], depth: int = 0) -> Iterator[Column]:
    first = entries[0]
    if isinstance(first, numbers.Real):
        yield Column(entries, False)
    elif _is_path(first) and _FILE_NAME.fullmatch(os.fspath(first)):
        yield from filter(None, [_file_column(entries, folders)])
    elif hasattr(type(first), "shape"):
        yield Column([_elements(entry.shape) for entry in entries], bool(first.shape))
    elif isinstance(first, (str, bytes)):
        # Short words are names or labels, and say nothing of the data that they stand for.
        sizes = [len(entry) if isinstance(entry, (str, bytes)) else 0 for entry in entries]
        yield Column(sizes, max(sizes) > 64 or " " in str(first))
    elif isinstance(first, list) and (len(first) > 8 or len(set(map(len, entries))) > 1):
        yield Column(list(map(len, entries)), True)
    elif depth < 2:
        is_object = not isinstance(first, (list, tuple, Mapping))
        rows: Any = list(map(attributes_of, entries)) if is_object else entries
        for key in list(rows[0] if isinstance(rows[0], Mapping) else range(len(rows[0])))[:16]:
            with suppress(Exception):
                yield from list(_list_columns([row[key] for row in rows], folders, depth + 1))


def _elements(shape: Any) -> int:
    count = 1
    for side in shape:
        count *= side
    return count


def _file_column(names: Any, folders: List[str]) -> Optional[Column]:
    folder = next((folder for folder in ("", *folders) if os.path.isfile(os.path.join(folder, names[0]))), None)
    if folder is None:
        return None
    stride = 1 if len(names) <= _MOST_FILES else len(names) // _FILES_IN_A_SPREAD
    sizes = [0] * len(names)
    for index in range(0, len(names), stride):
        with suppress(OSError):
            sizes[index] = os.stat(os.path.join(folder, names[index])).st_size
    return Column(sizes, True, stride == 1)


def _arrow_columns(dataset: Any) -> Iterator[Column]:
    """Hugging Face's data sets."""
    compute = __import__("pyarrow.compute").compute
    types, table = sys.modules["pyarrow"].types, dataset._data.table
    order = None if dataset._indices is None else dataset._indices.table.column(0)
    for column in table.flatten().columns:
        kind = column.type
        if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
            sizes = compute.list_value_length(column)
        elif types.is_string(kind) or types.is_large_string(kind) or types.is_binary(kind):
            sizes = compute.binary_length(column)
            first = column[0].as_py()
            if isinstance(first, str) and _FILE_NAME.fullmatch(first) and os.path.isfile(first):
                names = (column if order is None else column.take(order)).to_pylist()
                yield from filter(None, [_file_column(names, [])])
                continue
        else:
            continue
        if sizes.null_count < len(sizes):
            yield Column((sizes if order is None else sizes.take(order)).fill_null(0).to_pylist(), True)
