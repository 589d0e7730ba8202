"""Triton. A kernel allocates nothing, as its caller makes the results. So none runs, and what it writes is made up."""

import ast
import functools
import inspect
import sys
import textwrap
from types import SimpleNamespace
from typing import Any, Dict, FrozenSet, Set

from ..compat import Tensor, torch
from .device import Device

_BENCHMARK_BYTES = 256 << 20  # what the autotuner overwrites to clear the card's cache
# By compute capability, from the CUDA programming guide. Kernels choose their tiles by it.
_SHARED_KIB = {(7, 0): 96, (7, 5): 64, (8, 0): 163, (8, 7): 163, (9, 0): 227, (10, 0): 227}
_USUAL_SHARED_KIB = 99
_LANGUAGE = ("tl", "triton", "libdevice", "math")


def skip_launches(device: Device, triton: Any) -> None:
    def run(kernel: Any, *args: Any, warmup: bool = False, **kwargs: Any) -> None:
        given = {name: _tensor_in(value) for name, value in (*zip(kernel.arg_names, args), *kwargs.items())}
        tensors = {name: tensor for name, tensor in given.items() if tensor is not None and not tensor.is_meta}
        if not warmup:
            written = [tensor for name, tensor in tensors.items() if name in _written_by(kernel.fn)]
            device.launch(f"triton::{kernel.fn.__name__}", list(tensors.values()), written)

    runtime = triton.runtime
    runtime.JITFunction.run = run
    runtime.Autotuner.check_disk_cache = lambda tuner, key, configs, benchmark: benchmark()
    if hasattr(type(getattr(runtime, "driver", None)), "set_active"):  # before 3.0, to ask the driver is to load it
        runtime.driver.set_active(_Driver())


def _tensor_in(value: Any) -> Any:
    """A descriptor, or a tensor that is read as another type, has it as its base."""
    found = value if isinstance(value, Tensor) else getattr(value, "base", None)
    return found if isinstance(found, Tensor) else None


class _Driver:
    """What callers ask of the real one, which needs the GPU's own library."""

    def __init__(self) -> None:
        self.utils = SimpleNamespace(get_device_properties=self._properties)

    def _properties(self, index: int) -> Dict[str, int]:
        card = torch.cuda.get_device_properties(index)
        shared = _SHARED_KIB.get((card.major, card.minor), _USUAL_SHARED_KIB) << 10
        return {
            "max_shared_mem": shared, "max_num_regs": 1 << 16, "warpSize": card.warp_size,
            "multiprocessor_count": card.multi_processor_count,
        }  # fmt: skip

    def get_current_target(self) -> Any:
        major, minor = torch.cuda.get_device_capability()
        target = getattr(sys.modules.get("triton.backends.compiler"), "GPUTarget", None)
        return target("cuda", 10 * major + minor, 32) if target else ("cuda", 10 * major + minor)

    def get_current_device(self) -> int:
        return int(torch.cuda.current_device())

    def get_active_torch_device(self) -> Any:
        return torch.device("cuda", self.get_current_device())

    def get_device_interface(self) -> Any:
        return torch.cuda

    def get_current_stream(self, index: Any = None) -> int:
        return 0

    def get_benchmarker(self) -> Any:
        def benchmark(launch: Any, quantiles: Any = None, **options: Any) -> Any:
            cache = torch.empty(_BENCHMARK_BYTES, dtype=torch.uint8, device="cuda")
            launch()
            del cache
            return [1.0] * len(quantiles) if quantiles else 1.0

        return benchmark


@functools.lru_cache(maxsize=None)
def _written_by(function: Any) -> FrozenSet[str]:
    """The names whose memory the kernel may write. Labels and lengths that it only reads keep their true values."""
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))))
    except (OSError, SyntaxError):
        return frozenset(inspect.signature(function).parameters)
    written: Set[str] = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        written.update(*map(_pointers_in, _written_in(call)))
    assignments = [node for node in nodes if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign))]
    count = -1
    while count != len(written):  # back from each pointer to those that it was made from
        count = len(written)
        for node in assignments:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if node.value is not None and any(written & _pointers_in(target) for target in targets):
                written |= _pointers_in(node.value)
    return frozenset(written)


def _written_in(call: ast.Call) -> Any:
    """The expressions through which this call may write. Another kernel may write through any."""
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    if not isinstance(call.func, ast.Attribute):
        return arguments
    owner, is_store = call.func.value, call.func.attr.startswith(("store", "atomic_", "scatter"))
    if _pointers_in(owner) & set(_LANGUAGE):
        return (call.args[:1] or arguments) if is_store else []
    return [owner] if is_store else arguments


def _pointers_in(node: Any) -> Set[str]:
    """The names in an expression, without those that are only loaded from."""
    if isinstance(node, ast.Name):
        return {node.id}
    if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "load":
        return set()
    return {name for child in ast.iter_child_nodes(node) for name in _pointers_in(child)}
