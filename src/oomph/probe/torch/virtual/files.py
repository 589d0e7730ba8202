"""Storages on their own: checkpoints that are written and read without their weights, copies, and resizing."""

import functools
from typing import Any

from ...core import sites
from ...dry.ledger import HOST, PARAMETERS, Origin
from ...dry.session import DryRun
from ...guard import made_up
from . import compat
from .compat import Tensor, torch
from .memory import Memory
from .training import Training
from .values import Values

_HOLLOW = b"oomph: this tensor had no data."  # of a length that no wider type can have
_ALWAYS_READ, _MOST_READ = 1 << 16, 256 << 20


def attach(run: DryRun, memory: Memory, training: Training) -> None:
    _checkpoints(memory, training)
    _storages(run, memory)
    Tensor.oomph_has_data = lambda tensor: getattr(memory.block_of(tensor), "has_data", True)  # the write guard asks
    Tensor.oomph_is_true = lambda tensor: getattr(memory.block_of(tensor), "is_known", True)
    for name in ("tolist", "numpy", "__reduce_ex__", "__dlpack__", "__repr__"):
        setattr(Tensor, name, _telling_the_guard(getattr(Tensor, name)))
    values = Values(run, memory)
    for name in ("tolist", "numpy"):
        setattr(Tensor, name, _reading(getattr(Tensor, name), memory, values))

    show = Tensor.__repr__

    def shown(tensor: Any, **options: Any) -> str:
        with compat.unseen():
            return str(show(tensor, **options))

    Tensor.__repr__ = shown

    def on_safetensors(module: Any) -> None:
        module.save_file = training.phase_of("saving", module.save_file)

    run.hooks.after_import("safetensors.torch", "saving", on_safetensors)


def _telling_the_guard(read: Any) -> Any:
    @functools.wraps(read)
    def told(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if not tensor.oomph_is_true():
            made_up.begin()
        return read(tensor, *args, **kwargs)

    return told


def _reading(read: Any, memory: Memory, values: Values) -> Any:
    @functools.wraps(read)
    def noted(tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if memory.ledger.depth:
            values.note_read(memory.block_of(tensor), tensor.dtype)
        return read(tensor, *args, **kwargs)

    return noted


def _origin(name: str, size: int) -> Origin:
    return (sites.caller(), "", name, (size,), "uint8")


class _Archive:
    def __init__(self, archive: Any, memory: Memory) -> None:
        self._archive, self._memory, self._read = archive, memory, 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._archive, name)

    def write_record(self, name: str, data: Any, size: int) -> None:
        if isinstance(data, torch.UntypedStorage):
            is_hollow = not self._memory.facts_of(data)[1]
        else:  # PyTorch 2.1 passes a storage's address
            is_hollow = isinstance(data, int) and size > 0 and self._memory.arena.holds(data)
        if is_hollow:
            data, size = _HOLLOW, len(_HOLLOW)
        self._archive.write_record(name, data, size)

    def get_storage_from_record(self, name: str, size: int, kind: Any) -> Any:
        """Data sets come in these files too, and their values can matter, so a modest amount is really read."""
        is_affordable = size <= _ALWAYS_READ or self._read + size <= _MOST_READ
        is_read = is_affordable and compat.record_size(self._archive, name) == size  # a hollow one has another size
        self._read += size * is_read
        with compat.beneath():
            source = None
            if is_read:
                source = self._archive.get_storage_from_record(name, size, kind).untyped_storage()
            storage = self._memory.storage(size, HOST, _origin("load", size), source)
            return torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage)


def _copy(memory: Memory, storage: Any, device: int) -> Any:
    block, has_data = memory.facts_of(storage)
    size, is_known = storage.nbytes(), block is None or block.is_known
    return memory.storage(size, device, _origin("copy", size), storage if has_data else None, is_known)


def _checkpoints(memory: Memory, training: Training) -> None:
    def saving(save: Any) -> Any:
        return training.phase_of("saving", lambda value, archive, *rest: save(value, _Archive(archive, memory), *rest))

    def loading(load: Any) -> Any:
        def load_lightly(archive: Any, *args: Any, overall_storage: Any = None, **kwargs: Any) -> Any:
            return load(_Archive(archive, memory), *args, **kwargs)

        return load_lightly

    def tag(storage: Any) -> Any:
        block = memory.facts_of(storage)[0]
        return f"cuda:{block.device}" if block is not None and block.device != HOST else None

    def restore(storage: Any, location: str) -> Any:
        return storage.cuda(location) if location.startswith(("cuda", compat.NUMBERED)) else None

    compat.around_archives(saving, loading)
    if not memory.ledger.counts_host:
        torch.serialization.register_package(1, tag, restore)


def _storages(run: DryRun, memory: Memory) -> None:
    kind = torch.UntypedStorage
    resize, size_of = kind.resize_, kind.nbytes

    def clone(storage: Any) -> Any:
        block = memory.facts_of(storage)[0]
        if storage.device.type == "meta":
            return kind(storage.nbytes(), device="meta")
        return _copy(memory, storage, HOST if block is None else block.device)

    def resize_(storage: Any, size: int) -> Any:
        """FSDP frees a gathered weight by resizing its storage to nothing. Here only the ledger is told."""
        block = memory.facts_of(storage)[0]
        if block is None:
            return resize(storage, size)
        if size > size_of(storage):
            resize(storage, size)
        run.ledger.release(block)
        block.size = size
        run.ledger.add(block, PARAMETERS)
        return storage

    def size(storage: Any) -> int:
        block = memory.facts_of(storage)[0]
        return 0 if block is not None and not block.size else int(size_of(storage))

    kind.clone, kind.resize_, kind.size, kind.nbytes = clone, resize_, size, size
    if not run.ledger.counts_host:
        kind.cuda = lambda storage, device=None, non_blocking=False: _copy(
            memory, storage, memory.device_named("cuda" if device is None else device) or 0
        )
