"""A checkpoint for a model whose weights are not here: the shapes that its config gives, in files that take no disk."""

import json
import os
import tempfile
from typing import Any, Dict, Iterable, List

from ....dry.session import DryRun
from ....guard import made_up
from ....guard.weights import write_safetensors
from . import hub

_SHARD_BYTES = 2 << 30  # the kernel refuses to map a file that is larger than the machine's RAM
_WEIGHTS = (".safetensors", ".bin")
_NO_WEIGHTS = ("training_args.bin",)
_POINTER = b"version https://git-lfs"


def has_weights(paths: Iterable[Any]) -> bool:
    return all(map(_holds_weights, paths))


def _holds_weights(path: Any) -> bool:
    """A clone without Git LFS has a short text in each file's place."""
    try:
        with open(path, "rb") as file:
            return file.read(len(_POINTER)) != _POINTER
    except OSError:
        return False


def is_only_for_want_of_weights(error: BaseException, name: Any, subfolder: Any) -> bool:
    """Otherwise the real job would fail too, as when it asks for a variant that is not there."""
    if os.path.isdir(name):
        folder = os.path.join(name, subfolder or "")
        files = [file for file in os.listdir(folder) if file.endswith(_WEIGHTS) and file not in _NO_WEIGHTS]
        return not any(_holds_weights(os.path.join(folder, file)) for file in files)
    cause: Any = error
    while cause is not None and not isinstance(cause, hub.NotFetchedError):
        cause = cause.__cause__
    return cause is not None or os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")


def write_stand_in(run: DryRun, model: Any, name: Any, index_name: str) -> str:
    """For a model on the meta device. Returns the path of the index."""
    made_up.begin()
    folder = tempfile.mkdtemp(prefix="oomph-weights-")
    shards: List[Dict[str, Any]] = []
    seen, filled = set(), _SHARD_BYTES
    for key, weight in model.state_dict(keep_vars=True).items():
        if id(weight) in seen:  # tied to another
            continue
        seen.add(id(weight))
        size = weight.numel() * weight.element_size()
        if filled + size > _SHARD_BYTES or not shards:
            shards, filled = [*shards, {}], 0
        shards[-1][key], filled = weight, filled + size
    files = {}
    for number, shard in enumerate(shards):
        file = f"shard-{number:05}.safetensors"
        write_safetensors(shard, os.path.join(folder, file), {"format": "pt"}, has_data=lambda weight: False)
        files.update(dict.fromkeys(shard, file))
    index = os.path.join(folder, index_name)
    with open(index, "w") as listing:
        json.dump({"metadata": {}, "weight_map": files}, listing)
    run.note("assumption", f"The weights of {name} were not read. Their shapes are those that its config gives.")
    return index
