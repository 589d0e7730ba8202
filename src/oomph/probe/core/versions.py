"""The versions of the libraries that advice depends on, and the allocators' variables."""

import os
import sys
from typing import Dict

from .sites import attributes_of

_LIBRARIES = (
    "torch", "transformers", "trl", "peft", "accelerate", "lightning", "pytorch_lightning", "tensorflow", "keras",
    "tf_keras", "jax", "jaxlib", "optax", "flax",
)  # fmt: skip
_VARIABLES = (
    "PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_HIP_ALLOC_CONF", "XLA_CLIENT_MEM_FRACTION",
    "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_PREALLOCATE", "TF_FORCE_GPU_ALLOW_GROWTH", "TF_GPU_ALLOCATOR",
)  # fmt: skip


def imported_versions() -> Dict[str, str]:
    versions = {}
    for name in _LIBRARIES:
        attributes = attributes_of(sys.modules.get(name))  # not getattr: a lazy module would import itself
        version = attributes.get("__version__") or attributes.get("_objects", {}).get("__version__")
        if isinstance(version, str):
            versions[name] = str(version)
    return versions


def allocator_variables() -> Dict[str, str]:
    return {name: os.environ[name] for name in _VARIABLES if name in os.environ}
