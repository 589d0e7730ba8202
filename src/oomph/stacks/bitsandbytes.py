"""bitsandbytes' forms of Adam: with slots in 8 bits, and with slots that move to RAM when the card is full."""

from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks import knobs
from oomph.stacks.calls import only_call, with_import

_SHARED_KEYWORDS = {"params", "lr", "betas", "eps", "weight_decay"}
_WIDER_SLOTS = "Its slots are then float32, where PyTorch's have the weights' 16 bits."


def can_be_used(job: Job) -> bool:
    """DeepSpeed and FSDP keep the slots their own way."""
    return "bitsandbytes" in job.installed and not job.is_on_cpu and not job.training.sharded_by


def graded_as_paged(job: Job, edit: Edit | None) -> Edit | None:
    return edit if not edit or job.training.weight_type == "float32" else replace(edit, alters=_WIDER_SLOTS)


def eight_bits(job: Job, _: bool) -> Iterator[Edit | None]:
    if can_be_used(job):
        yield knobs.switch(job, Setting.EIGHT_BIT_OPTIMIZER)
        yield _in_its_call(job, "{}8bit")


def paged(job: Job) -> Edit | None:
    return graded_as_paged(job, _in_its_call(job, "Paged{}32bit")) if can_be_used(job) else None


def _in_its_call(job: Job, form: str) -> Edit | None:
    """Its Adam applies weight decay as AdamW does, so PyTorch's is replaced only where that has none."""
    call = only_call(job, "optimizer")
    if not call or call.callee not in ("Adam", "AdamW") or (call.callee == "Adam" and call.values.get("has_decay")):
        return None
    if not str(call.values.get("module")).startswith("torch.optim."):  # another of that name has other defaults
        return None
    if not {keyword.arg for keyword in call.node.keywords} <= _SHARED_KEYWORDS or len(call.node.args) > 2:
        return None
    name = form.format(call.callee)
    edit = Edit((call.script.replacing(call.node.func, name),), says=f"bitsandbytes' {name} in place of {call.callee}")
    return with_import(edit, call, "bitsandbytes.optim", name)
