"""Several GPUs. Each rank runs by itself, on PyTorch's fake process group, whose collectives move nothing."""

import functools
import os
import sys
from typing import Any

from ...dry.ledger import GRADIENTS, HOST
from ...dry.session import DryRun
from . import compat
from .compat import torch
from .memory import Memory

_BACKEND = "cpu:fake,cuda:fake"


def attach(run: DryRun, memory: Memory) -> None:
    _data_parallel(run)
    if torch.distributed.is_available():
        _groups(run)
        _objects()
        _gathers()
        _ddp(run, memory)


def _replace(name: str, function: Any) -> None:
    for home in ("torch.distributed", "torch.distributed.distributed_c10d", "torch.distributed.device_mesh"):
        if hasattr(sys.modules.get(home), name):
            setattr(sys.modules[home], name, function)


def _groups(run: DryRun) -> None:
    distributed = torch.distributed
    start, new_group = distributed.init_process_group, distributed.new_group

    def init_process_group(
        backend: Any = None, init_method: Any = None, timeout: Any = None, world_size: int = -1, rank: int = -1,
        *args: Any, **kwargs: Any,
    ) -> None:  # fmt: skip
        rank = int(os.environ.get("RANK", 0)) if rank < 0 else rank
        world_size = int(os.environ.get("WORLD_SIZE", 1)) if world_size < 0 else world_size
        run.facts.update(rank=rank, world_size=world_size)
        start(_BACKEND, store=compat.fake_group_store(), rank=rank, world_size=world_size)

    def subgroup(ranks: Any = None, *args: Any, **kwargs: Any) -> Any:
        return new_group(ranks, backend=_BACKEND)

    _replace("init_process_group", init_process_group)
    _replace("new_group", subgroup)
    # Only the public name: told the same, PyTorch's own code would look for classes that a CPU build lacks.
    distributed.is_nccl_available = lambda: not run.ledger.counts_host


def _objects() -> None:
    """Python objects pass as bytes in tensors, which would arrive as noise. Each rank takes its own for everyone's."""

    def gather(found: Any, own: Any, *args: Any, **kwargs: Any) -> None:
        if found is not None:
            found[:] = [own] * len(found)

    _replace("all_gather_object", lambda object_list, obj, group=None: gather(object_list, obj))
    _replace("gather_object", lambda obj, object_gather_list=None, *args, **kwargs: gather(object_gather_list, obj))
    _replace("broadcast_object_list", lambda *args, **kwargs: None)
    _replace("monitored_barrier", lambda *args, **kwargs: None)


def _gathers() -> None:
    def flattened(gather: Any) -> Any:
        """The fake group, unlike NCCL, minds the shapes as well as the sizes."""

        def gather_flat(output_tensor: Any, input_tensor: Any, *args: Any, **kwargs: Any) -> Any:
            return gather(output_tensor.view(-1), input_tensor.reshape(-1), *args, **kwargs)

        return gather_flat

    for name in ("all_gather_into_tensor", "all_gather_single"):
        if hasattr(torch.distributed, name):
            _replace(name, flattened(getattr(torch.distributed, name)))
    # It keeps what plain batch norm keeps, and its own kernels have no shape functions.
    torch.nn.SyncBatchNorm.forward = torch.nn.BatchNorm2d.forward


def _ddp(run: DryRun, memory: Memory) -> None:
    ddp, ledger = torch.nn.parallel.DistributedDataParallel, run.ledger

    def on_its_device(allocate: Any) -> Any:
        @functools.wraps(allocate)
        def allocate_buckets(model: Any, *args: Any, **kwargs: Any) -> Any:
            first, device = ledger.next_key, memory.device_of(next(model.module.parameters()))
            with memory.targeting(None if device == HOST else device):
                result = allocate(model, *args, **kwargs)
            for key in range(first, ledger.next_key):
                if key in ledger.alive and ledger.alive[key].origin[2] in ("empty", "zeros"):
                    ledger.label(ledger.alive[key], GRADIENTS, "DistributedDataParallel")
            return result

        return allocate_buckets

    def reduced(state: Any, bucket: Any) -> Any:
        future = torch.futures.Future()
        future.set_result(bucket.buffer())
        return future

    def before_forward(model: Any, *args: Any, **kwargs: Any) -> None:
        if not compat.ddp_has_comm_hook(model):  # the fake group's futures are empty, and the reducer needs a tensor
            reduced.__annotations__ = {}
            model.register_comm_hook(None, reduced)

    compat.around_ddp_buckets(on_its_device)
    run.hooks.wrap(ddp, "forward", "DistributedDataParallel", before=before_forward)


def _data_parallel(run: DryRun) -> None:
    def forward(model: Any, *args: Any, **kwargs: Any) -> Any:
        if len(model.device_ids) > 1:
            run.note("unmodelled", "DataParallel over several GPUs; DistributedDataParallel can be planned")
        if model.device_ids:
            move = functools.partial(torch.Tensor.cuda, device=model.device_ids[0])
            args, kwargs = compat.map_tensors(move, (args, kwargs))
        return model.module(*args, **kwargs)

    torch.nn.DataParallel.forward = forward
