"""Saves a tensor that has no data as zeros, at no cost in disk or RAM. Real tensors are saved as ever."""

import json
import pickle
import struct
import sys
import threading
from typing import Any, Callable, Dict

from . import made_up
from .patching import Function, around

_SAFETENSORS_TYPES = {
    "float64": "F64", "float32": "F32", "float16": "F16", "bfloat16": "BF16", "complex64": "C64", "bool": "BOOL",
    "int64": "I64", "int32": "I32", "int16": "I16", "int8": "I8",
    "uint64": "U64", "uint32": "U32", "uint16": "U16", "uint8": "U8",
    "float8_e4m3fn": "F8_E4M3", "float8_e5m2": "F8_E5M2",
}  # fmt: skip


def attach_to_torch(torch: Any) -> None:
    """For pickles, and torch.save's old format. A virtual device writes the zip format lightly by itself."""
    state = threading.local()

    def saving(original: Function, *args: Any, **kwargs: Any) -> Any:
        before, state.is_saving = getattr(state, "is_saving", False), True
        try:
            return original(*args, **kwargs)
        finally:
            state.is_saving = before

    def reduce(original: Function, tensor: Any, protocol: int) -> Any:
        if not getattr(state, "is_saving", False) or type(tensor) is not torch.Tensor or _has_data(tensor):
            return original(tensor, protocol)
        zeros = torch.zeros((), dtype=tensor.dtype, device="cpu").expand(tensor.shape)
        rebuild = torch._utils._rebuild_device_tensor_from_cpu_tensor
        return rebuild, (zeros, tensor.dtype, str(tensor.device), tensor.requires_grad)

    around(torch, "Tensor.__reduce_ex__", reduce)
    around(torch, "serialization._legacy_save", saving)
    around(pickle, "dump", saving)


def attach_to_safetensors(module: Any) -> None:
    around(module, "save_file", _save_file)


def _has_data(tensor: Any) -> bool:
    """A virtual device gives tensors this method."""
    return bool(getattr(tensor, "oomph_has_data", lambda: True)())


def _save_file(original: Function, tensors: Any, filename: Any, metadata: Any = None, **options: Any) -> None:
    torch = sys.modules["torch"]
    is_valid = isinstance(tensors, dict) and all(isinstance(tensor, torch.Tensor) for tensor in tensors.values())
    if is_valid and not all(getattr(tensor, "oomph_is_true", lambda: True)() for tensor in tensors.values()):
        made_up.begin()
    if not is_valid or all(_has_data(tensor) for tensor in tensors.values()):
        original(tensors, filename, metadata, **options)
    else:
        write_safetensors(tensors, filename, metadata, _has_data)


def write_safetensors(tensors: Any, filename: Any, metadata: Any, has_data: Callable[[Any], bool]) -> None:
    """The format is a header and then the bytes, so what has no data can be left as a hole in the file."""
    torch = sys.modules["torch"]
    header: Dict[str, Any] = {"__metadata__": metadata} if metadata else {}
    end = 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):  # which keeps each aligned
        start, end = end, end + tensor.numel() * tensor.element_size()
        dtype = _SAFETENSORS_TYPES[str(tensor.dtype).rpartition(".")[2]]
        header[name] = {"dtype": dtype, "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(filename, "wb") as file:
        base = file.write(struct.pack("<Q", len(text)) + text)
        for name, tensor in tensors.items():
            if has_data(tensor) and tensor.numel():
                file.seek(base + header[name]["data_offsets"][0])
                file.write(tensor.detach().contiguous().reshape(-1).view(torch.uint8).cpu().numpy())
        file.truncate(base + end)
