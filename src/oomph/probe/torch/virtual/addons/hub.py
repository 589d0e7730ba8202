"""Hugging Face's hub. Of a model's safetensors only the header is fetched, and the weights are a hole in the file."""

import functools
import importlib
import inspect
import json
import os
import re
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any, Dict, Iterator, List

from ....dry.session import DryRun
from ....guard import made_up

_FETCHED_WHOLE = 8 << 20  # bytes of a file
_LARGEST_SETTING = 1 << 16  # bytes of a tensor of whole numbers. A quantised checkpoint keeps its settings in those
_FIRST_BYTES, _LARGEST_HEADER = 1 << 18, 100 << 20
_FETCHERS = 8
_PICKLED_WEIGHTS = re.compile(r"pytorch_model.*\.bin$")

_loading: List[None] = []  # an entry for each model that is being loaded, and whose config can stand in


class NotFetchedError(OSError):
    """Weights in PyTorch's own format have no header."""


@contextmanager
def refusing_pickles() -> Iterator[None]:
    _loading.append(None)
    try:
        yield
    finally:
        _loading.pop()


def fetch_headers(run: DryRun, module: Any) -> None:
    if not hasattr(module, "_download_to_tmp_and_move"):  # before 0.23
        return
    download, thread = module._download_to_tmp_and_move, threading.local()

    def noting_the_kind(fetch: Any) -> Any:
        @functools.wraps(fetch)
        def fetch_file(**kwargs: Any) -> Any:
            thread.is_model = kwargs["repo_type"] == "model"
            return fetch(**kwargs)

        return fetch_file

    @functools.wraps(download)
    def download_lightly(*args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(download).bind(*args, **kwargs).arguments
        name, path, size = given["filename"], str(given["destination_path"]), given["expected_size"] or 0
        if getattr(thread, "is_model", False) and size > _FETCHED_WHOLE and not _is_to_be_kept(path):
            if name.endswith(".safetensors"):
                made_up.begin()  # so that no copy of this file is kept
                _write_hollow(functools.partial(_fetch, given["url_to_download"], given["headers"]), path, size)
                return run.note("assumption", "Of the hub's weights, only their shapes and types were fetched.")
            if _loading and _PICKLED_WEIGHTS.search(name):
                raise NotFetchedError(f"a dry run does not fetch {name}")
        return download(*args, **kwargs)

    for name in ("_hf_hub_download_to_cache_dir", "_hf_hub_download_to_local_dir"):
        setattr(module, name, noting_the_kind(getattr(module, name)))
    module._download_to_tmp_and_move = download_lightly


def _is_to_be_kept(path: str) -> bool:
    """With --allow-write, the user has asked for the cache to be filled."""
    allowed = json.loads(os.environ["OOMPH_GUARD"])["allow_write"]
    return any(os.path.realpath(path).startswith(os.path.join(folder, "")) for folder in allowed)


def _write_hollow(fetch: Any, path: str, size: int) -> None:
    head = fetch(0, _FIRST_BYTES)
    base = 8 + struct.unpack("<Q", head[:8])[0]
    if base > min(size, _LARGEST_HEADER):
        raise OSError(f"{os.path.basename(path)} has no safetensors header")
    if base > len(head):
        head += fetch(len(head), base)
    tensors = [entry for name, entry in json.loads(head[8:base].decode()).items() if name != "__metadata__"]
    whole = [entry["data_offsets"] for entry in tensors if entry["dtype"].startswith(("U", "I", "BOOL"))]
    spans = [(base + start, base + end) for start, end in whole if 0 < end - start <= _LARGEST_SETTING]
    with ThreadPoolExecutor(_FETCHERS) as pool:
        parts = list(pool.map(lambda span: fetch(*span), spans))
    with open(path, "wb") as file:
        file.write(head[:base])
        for (start, _), part in zip(spans, parts):
            file.seek(start)
            file.write(part)
        file.truncate(size)


def _fetch(url: str, headers: Dict[str, str], start: int, end: int) -> bytes:
    """Through the library's own client, which has the user's proxies and certificates."""
    utils = importlib.import_module("huggingface_hub.utils")
    session, headers = utils.get_session(), dict(headers, Range=f"bytes={start}-{end - 1}")
    if callable(session.stream):  # httpx, from 1.0 on
        asking = session.stream("GET", url, headers=headers, follow_redirects=True)
    else:
        asking = closing(session.get(url, headers=headers, stream=True))
    with asking as response:
        utils.hf_raise_for_status(response)
        position, found = start if response.status_code == 206 else 0, bytearray()  # a mirror may ignore the range
        for chunk in response.iter_bytes() if hasattr(response, "iter_bytes") else response.iter_content(1 << 16):
            found += chunk[max(start - position, 0) : end - position]
            position += len(chunk)
            if position >= end:
                break
    return bytes(found)
