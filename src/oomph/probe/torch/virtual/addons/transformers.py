"""Transformers' models: loaded from a config where their weights are not here, and given FlashAttention if they ask."""

import copy
import functools
import inspect
import os
import re
import sys
from pathlib import Path
from typing import Any, Dict

from ..compat import torch
from . import absent, checkpoints, flash_attn, hub
from .device import Device

_FLASH = re.compile(r"flash_attention_\d$|/.*flash-attn")  # its own names, and kernels from the hub


def load_without_weights(device: Device, module: Any) -> None:
    resolve = getattr(module, "_get_resolved_checkpoint_files", None)  # from 4.50 on

    def resolve_or_stand_in(*args: Any, **kwargs: Any) -> Any:
        assert resolve
        given = inspect.signature(resolve).bind(*args, **kwargs).arguments
        name, loading = given["pretrained_model_name_or_path"], dict(sys._getframe(1).f_locals)
        if name is None or given.get("gguf_file") or not _can_stand_in(loading):
            return resolve(*args, **kwargs)
        try:
            with hub.refusing_pickles():
                found = resolve(*args, **kwargs)
            if checkpoints.has_weights(found[0]):
                return found
        except OSError as error:
            if not checkpoints.is_only_for_want_of_weights(error, name, loading.get("subfolder")):
                raise
        shown = Path(name, loading.get("subfolder") or "")
        index = checkpoints.write_stand_in(device.run, _empty_model(loading), shown, module.SAFE_WEIGHTS_INDEX_NAME)
        if loading.get("hf_quantizer") is not None:
            loading["hf_quantizer"].pre_quantized = False
        return module.get_checkpoint_shard_files(os.path.dirname(index), index)

    if resolve is not None:
        module._get_resolved_checkpoint_files = resolve_or_stand_in


def _can_stand_in(loading: Dict[str, Any]) -> bool:
    """From the variables of `from_pretrained`. Only bitsandbytes can make its quantised weights as it loads."""
    quantizer = loading.get("hf_quantizer")
    is_plain = quantizer is None or not quantizer.pre_quantized or type(quantizer).__name__.startswith("Bnb")
    return is_plain and all(name in loading for name in ("cls", "config", "model_args", "model_kwargs"))


def _empty_model(loading: Dict[str, Any]) -> Any:
    """In the type that the config says it was saved in, or else in float32."""
    config = copy.deepcopy(loading["config"])
    dtype = vars(config).get("dtype") or vars(config).get("torch_dtype")
    with torch.device("meta"):
        model = loading["cls"](config, *loading["model_args"], **loading["model_kwargs"])
    if isinstance(dtype, torch.dtype):
        for weight in model.parameters():
            weight.data = weight.data.to(dtype) if weight.is_floating_point() else weight.data
    return model


def stand_in_for_flash_attention(device: Device, module: Any) -> None:
    """A version without these names fails for want of the package, and the next dry run stands in for that."""
    utils = sys.modules.get("transformers.modeling_flash_attention_utils")
    check = getattr(module.PreTrainedModel, "_check_and_adjust_attn_implementation", None)
    if check is None or utils is None or not hasattr(utils, "_lazy_imports"):
        return

    @functools.wraps(check)
    def check_or_accept(model: Any, attn_implementation: Any, *args: Any, **kwargs: Any) -> Any:
        if not (_FLASH.search(attn_implementation or "") and model._supports_flash_attn):
            return check(model, attn_implementation, *args, **kwargs)
        absent.note_stand_in(device.run, "FlashAttention")
        utils.lazy_import_flash_attention("flash_attention_2")
        return "flash_attention_2"

    def functions(*args: Any, **kwargs: Any) -> Any:
        with_cache = [None] if hasattr(utils, "_flash_with_kvcache_fn") else []
        attention = (flash_attn.flash_attn_func, flash_attn.flash_attn_varlen_func, *with_cache)
        return (*attention, flash_attn.pad_input, flash_attn.unpad_input)

    module.PreTrainedModel._check_and_adjust_attn_implementation = check_or_accept
    utils._lazy_imports = functions  # type: ignore[attr-defined]
