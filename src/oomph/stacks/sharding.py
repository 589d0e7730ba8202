"""DeepSpeed's ZeRO and PyTorch's FSDP, as DeepSpeed's own file and Accelerate's set them."""

from collections.abc import Iterator

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Knob
from oomph.stacks.calls import together
from oomph.stacks.recipes import beside, keys_named

LAST_STAGE = 3  # 1 shards the optimizer's slots, 2 the gradients too, and 3 the weights too
_ZERO_STAGE = r"(?:.*\.)?(?:zero_optimization\.stage|deepspeed_config\.zero_stage)"
_GATHERS = r".*\.(?:zero3_save_16bit_model|(?:stage3_)?gather_(?:16bit|fp16)_weights_on_model_save)"
_FSDP_STAGE = r"(?:fsdp_config\.)?(?:fsdp_)?(?:reshard_after_forward|sharding_strategy)"


def _zero_key(job: Job) -> Knob | None:
    """A project may have a file for each stage, so it must be the one that the run showed."""
    keys = keys_named(job, _ZERO_STAGE) if job.training.sharded_by == "deepspeed" else []
    return next((key for key in keys if key.number == job.training.sharding_stage), None)


def stage(job: Job, wanted: int) -> Iterator[Edit | None]:
    if key := _zero_key(job):
        edit = beside(key, key.name.rpartition(".")[2], wanted)
        yield together([edit, *_gathering(job, key)]) if wanted == LAST_STAGE else edit
    elif job.training.sharded_by == "fsdp" and wanted == LAST_STAGE:
        for key in keys_named(job, _FSDP_STAGE)[:1]:
            yield beside(key, key.name.rpartition(".")[2], True if isinstance(key.value, bool) else "FULL_SHARD")


def _gathering(job: Job, stage_key: Knob) -> Iterator[Edit | None]:
    """Without this, the Trainer saves no file of weights at the last stage. DeepSpeed refuses two of its spellings."""
    is_accelerates = stage_key.name.endswith("zero_stage")
    name = "zero3_save_16bit_model" if is_accelerates else "stage3_gather_16bit_weights_on_model_save"
    present = next((key for key in keys_named(job, _GATHERS) if key.place.text == stage_key.place.text), None)
    if present is None or present.value is not True:
        yield beside(stage_key, present.name.rpartition(".")[2] if present else name, True)


def offload(job: Job) -> Iterator[Edit | None]:
    """FSDP moves the weights and their gradients along with the slots."""
    key = _zero_key(job)
    if key and key.number:
        is_accelerates = key.name.endswith("zero_stage")
        yield beside(key, "offload_optimizer_device" if is_accelerates else "offload_optimizer.device", "cpu")
    elif job.training.sharded_by == "fsdp":
        for key in keys_named(job, r"fsdp_config\.fsdp_\w+")[:1]:
            yield beside(key, "fsdp_offload_params", True)
