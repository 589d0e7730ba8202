"""Diffusers. Models load from a config where their weights are not here, and pipelines skip steps that repeat."""

import copy
import functools
import inspect
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict, Set, Tuple

from ....dry.batches import leaves, shapes_in
from .. import compat
from ..compat import Tensor, torch
from . import checkpoints, hub
from .device import Device

_INDEX = "diffusion_pytorch_model.safetensors.index.json"
_SCHEDULERS_HISTORY = 4 << 20  # bytes by which memory may rise between steps that count as alike


def load_without_weights(device: Device, module: Any) -> None:
    """`from_pretrained` looks for an index of shards first, so that is where the stand-in is given."""
    if not hasattr(module, "_fetch_index_file"):  # before 0.29
        return
    fetch_index, list_shards = module._fetch_index_file, module._get_checkpoint_shard_files
    ours: Set[Path] = set()

    def find_weights(index: Any, given: Dict[str, Any]) -> Any:
        """As `from_pretrained` is about to."""
        if index is not None and index.is_file():
            return _call(list_shards, given, index_filename=index)[0]
        if given["use_safetensors"]:
            weights = module._add_variant(module.SAFETENSORS_WEIGHTS_NAME, given["variant"])
            with suppress(OSError):
                return [_call(module._get_model_file, given, weights_name=weights)]
        weights = module._add_variant(module.WEIGHTS_NAME, given["variant"])
        return [_call(module._get_model_file, given, weights_name=weights)]

    @functools.wraps(fetch_index)
    def fetch_index_or_stand_in(*args: Any, **kwargs: Any) -> Any:
        given = dict(inspect.signature(fetch_index).bind(*args, **kwargs).arguments)
        name, loading = given["pretrained_model_name_or_path"], dict(sys._getframe(1).f_locals)
        index = fetch_index(*args, **kwargs)
        if loading.get("pre_quantized") or not all(key in loading for key in ("cls", "config", "unused_kwargs")):
            return index
        try:
            with hub.refusing_pickles():
                if checkpoints.has_weights(find_weights(index, given)):
                    return index
        except OSError as error:
            if not checkpoints.is_only_for_want_of_weights(error, name, given["subfolder"]):
                return index
        with torch.device("meta"):
            model = loading["cls"].from_config(copy.deepcopy(loading["config"]), **loading["unused_kwargs"])
        index = Path(checkpoints.write_stand_in(device.run, model, Path(name, given["subfolder"]), _INDEX))
        ours.add(index)
        return index

    @functools.wraps(list_shards)
    def list_own_shards(name: Any, index: Any, **kwargs: Any) -> Any:
        return list_shards(str(index.parent), index) if index in ours else list_shards(name, index, **kwargs)

    module._fetch_index_file, module._get_checkpoint_shard_files = fetch_index_or_stand_in, list_own_shards


def _call(function: Any, given: Dict[str, Any], **more: Any) -> Any:
    """With those of the arguments that it takes."""
    taken = inspect.signature(function).parameters
    return function(**{name: value for name, value in {**given, **more}.items() if name in taken})


def skip_denoising_steps(device: Device, module: Any) -> None:
    """A model that a pipeline calls again, with the same shapes and no more memory in use, only gives its results."""
    ledger, pipeline = device.run.ledger, module.DiffusionPipeline
    seen: Dict[Any, Tuple[int, Any]] = {}  # the memory in use before each call, and the call's results as shapes

    def call(model: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled() or not isinstance(sys._getframe(1).f_locals.get("self"), pipeline):
            return super(module.ModelMixin, model).__call__(*args, **kwargs)
        key, live = (id(model), *shapes_in((args, kwargs))), ledger.live
        if key in seen and live <= seen[key][0] + _SCHEDULERS_HISTORY:
            with device.making_up():
                return compat.map_tensors(lambda like: torch.empty_like(like, device=like.oomph_device), seen[key][1])
        results = super(module.ModelMixin, model).__call__(*args, **kwargs)
        shapes = compat.map_tensors(_shape_of, results)
        if all(isinstance(part, Tensor) and part.is_meta for part in leaves(shapes)):  # none is inside another object
            seen[key] = live, shapes
        return results

    module.ModelMixin.__call__ = call
    # Each pipeline makes one just before its loop.
    device.run.hooks.wrap(pipeline, "progress_bar", "diffusers", before=lambda *args, **kwargs: seen.clear())


def _shape_of(tensor: Any) -> Any:
    like = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    like.oomph_device = tensor.device
    return like
