"""`torch.cuda` and `torch.accelerator`, answering as on the named card."""

import os
from collections import defaultdict
from contextlib import ContextDecorator
from types import ModuleType, SimpleNamespace
from typing import Any, Callable, Dict

from ...core import sites
from ...dry.ledger import HOST
from ...dry.session import DryRun
from . import compat
from .compat import torch
from .memory import Memory

_DO_NOTHING = (
    "init", "_lazy_init", "_lazy_call", "synchronize", "ipc_collect", "manual_seed", "manual_seed_all", "seed",
    "seed_all", "set_rng_state", "set_rng_state_all", "set_stream", "reset_accumulated_memory_stats",
    "set_sync_debug_mode", "_record_memory_history", "_dump_snapshot", "_set_allocator_settings",
)  # fmt: skip
# From each compute capability on: the MHz and bus width of its fastest card. Transformers copies experts' weights
# where it takes that to be quick, so the fastest needs the most.
_FASTEST_MEMORY = {
    (0, 0): (877, 4096), (7, 5): (7001, 384), (8, 0): (1593, 5120), (8, 6): (10501, 384), (9, 0): (3201, 6144),
    (10, 0): (3996, 8192), (12, 0): (14001, 512),
}  # fmt: skip
# Likewise the multiprocessors of its best-known card, and the threads of each. They size a large sum's buffer.
_PROCESSORS = {
    (0, 0): (56, 2048), (7, 0): (80, 2048), (7, 5): (40, 1024), (8, 0): (108, 2048), (8, 6): (84, 1536),
    (8, 9): (142, 1536), (9, 0): (132, 2048), (10, 0): (148, 2048), (12, 0): (170, 1536),
}  # fmt: skip


def _nothing(*args: Any, **kwargs: Any) -> None:
    return None


class _Idle(ContextDecorator):
    """A stream, an event, or the context of either: there is never anything to wait for."""

    cuda_stream = stream_id = device_index = priority = 0
    wait = wait_event = wait_stream = record = synchronize = __exit__ = _nothing

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.device = torch.device("cuda", 0)

    def __enter__(self) -> "_Idle":
        return self

    def record_event(self, event: Any = None) -> Any:
        return event or Event()

    def is_capturing(self) -> bool:
        return False

    def query(self) -> bool:
        return True

    def elapsed_time(self, other: Any) -> float:
        return 1.0


class Stream(_Idle):
    pass


class Event(_Idle):
    pass


def attach(run: DryRun, memory: Memory) -> None:
    answers = {**dict.fromkeys(_DO_NOTHING, _nothing), **_devices(run, memory), **_memory(run, memory)}
    for home in (torch.cuda, torch.cuda.memory, torch.cuda.random, *compat.accelerator_modules()):
        for name, answer in answers.items():
            if hasattr(home, name):
                setattr(home, name, answer)
    for name in ("range_push", "range_pop", "range_start", "range_end", "mark"):
        setattr(torch.cuda.nvtx, name, _nothing)
    torch.backends.cuda.is_built = lambda: True
    # The fused path of nn.Transformer hides its temporaries. The ordinary one has much the same, in plain sight.
    compat.disable_attention_fast_path()
    bindings = {"_cuda_clearCublasWorkspaces": _nothing, "_cuda_getCurrentRawStream": lambda index: 0}
    compat.patch_cuda_bindings(torch.device("cuda"), bindings)
    numbered = ModuleType(compat.NUMBERED)
    vars(numbered).update(answers, _is_in_bad_fork=lambda: False)
    compat.make_numbered_devices_work(numbered)
    torch.Stream, torch.Event = Stream, Event
    _generators(memory)
    profile = torch.autograd.profiler.profile
    start = profile.__init__
    profile.__init__ = lambda *args, **kwargs: start(*args, **dict(kwargs, use_device=None))

    is_lazy_by_default = compat.cuda_version() >= (12, 2)

    def note_settings() -> None:
        is_lazy = is_lazy_by_default and os.environ.get("CUDA_MODULE_LOADING") != "EAGER"
        run.facts["kernel_loading"] = "lazy" if is_lazy else "either"
        run.facts["allocator_settings"] = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") or os.environ.get(
            "PYTORCH_ALLOC_CONF"
        )

    run.before_saving.append(note_settings)


def _devices(run: DryRun, memory: Memory) -> Dict[str, Any]:
    settings, thread, stream = run.settings, memory.thread, Stream()
    major, minor = settings["capability"]
    clock, bus = _FASTEST_MEMORY[max(found for found in _FASTEST_MEMORY if found <= (major, minor))]
    processors, threads = _PROCESSORS[max(found for found in _PROCESSORS if found <= (major, minor))]
    properties = SimpleNamespace(
        name=settings["name"], total_memory=settings["memory"], major=major, minor=minor,
        warp_size=32, is_integrated=False, is_multi_gpu_board=False, gcnArchName=settings["name"], uuid="virtual",
        memory_clock_rate=clock * 1000, memory_bus_width=bus, max_threads_per_multi_processor=threads,
        multi_processor_count=processors, regs_per_multiprocessor=1 << 16, shared_memory_per_block=48 << 10,
        L2_cache_size=40 << 20,
    )  # fmt: skip

    def count() -> int:
        return int(settings["gpus"] or os.environ.get("LOCAL_WORLD_SIZE") or 1)

    def set_device(device: Any) -> None:
        index = None if device is None else memory.device_named(device)
        thread.current = thread.current if index is None or index < 0 else index

    class Device:
        def __init__(self, device: Any) -> None:
            device = device.device if isinstance(device, torch.Tensor) else device
            index = None if device is None else memory.device_named(device)
            self.idx = HOST if index is None else index

        def __enter__(self) -> None:
            self._before = thread.current
            set_device(self.idx)

        def __exit__(self, *error: Any) -> None:
            thread.current = self._before

    def graph(*args: Any, **kwargs: Any) -> None:
        run.note("unmodelled", "a CUDA graph, which has a memory pool of its own")
        raise RuntimeError("oomph cannot model CUDA graphs")

    return {
        "is_available": lambda: True,
        "is_initialized": lambda: bool(run.ledger.most),
        "is_current_stream_capturing": lambda: False,
        "is_bf16_supported": lambda including_emulation=True: major >= 8 or including_emulation,
        "is_tf32_supported": lambda: major >= 8,
        "device_count": count,
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        "get_device_name": lambda device=None: settings["name"],
        "get_device_capability": lambda device=None: (major, minor),
        "get_device_properties": lambda device=None: properties,
        "get_arch_list": lambda: [f"sm_{major}{minor}"],
        "get_rng_state": lambda device="cuda": torch.zeros(16, dtype=torch.uint8, device="cpu"),
        "get_rng_state_all": lambda: [torch.cuda.get_rng_state() for _ in range(count())],
        "initial_seed": torch.initial_seed,
        "utilization": lambda device=None: 0,
        "Stream": Stream,
        "Event": Event,
        "CUDAGraph": type("CUDAGraph", (), {"__init__": graph}),
        "default_generators": (torch.Generator(),) * 64,
        **dict.fromkeys(("current_device", "current_device_index", "current_device_idx"), lambda: thread.current),
        **dict.fromkeys(("set_device", "set_device_index", "set_device_idx"), set_device),
        **dict.fromkeys(("device", "device_of", "device_index"), Device),
        **dict.fromkeys(("current_stream", "default_stream"), lambda device=None: stream),
        **dict.fromkeys(("stream", "StreamContext"), _Idle),
    }


def _memory(run: DryRun, memory: Memory) -> Dict[str, Any]:
    """The cache is not followed here, so what is reserved is given as what is allocated."""
    card = memory.card

    def of_device(answer: Callable[[int], Any]) -> Any:
        def ask(device: Any = None) -> Any:
            index = None if device is None else memory.device_named(device)
            return answer(memory.thread.current if index is None or index == HOST else index)

        return ask

    def stats(device: int) -> Dict[str, int]:
        kinds = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
        sizes = {"current": card.allocated(device), "peak": card.peak(device)}
        return defaultdict(int, {f"{kind}.all.{when}": size for kind in kinds for when, size in sizes.items()})

    def cap(fraction: float, device: Any = None) -> None:
        card.fraction = float(fraction)
        run.facts.update(fraction=card.fraction, fraction_site=sites.site(sites.caller()))

    resets = ("reset_peak_memory_stats", "reset_max_memory_allocated", "reset_max_memory_cached")
    return {
        "empty_cache": run.ledger.empty_cache,
        "memory_stats": of_device(stats),
        "memory_summary": lambda *args, **kwargs: "",
        "set_per_process_memory_fraction": cap,
        "get_per_process_memory_fraction": lambda device=None: card.fraction,
        **dict.fromkeys(("mem_get_info", "get_memory_info"), of_device(lambda device: (card.free(device), card.total))),
        **dict.fromkeys(("memory_allocated", "memory_reserved", "memory_cached"), of_device(card.allocated)),
        **dict.fromkeys(("max_memory_allocated", "max_memory_reserved", "max_memory_cached"), of_device(card.peak)),
        **dict.fromkeys(resets, of_device(card.reset_peak)),
    }


def _generators(memory: Memory) -> None:
    real = torch.Generator

    class AnyGenerator(type):
        def __instancecheck__(cls, value: Any) -> bool:
            return isinstance(value, real)

        def __call__(cls, device: Any = "cpu") -> Any:
            return real("cpu" if memory.device_named(device) is not None else device)

    torch.Generator = AnyGenerator("Generator", (), {"__module__": "torch"})
