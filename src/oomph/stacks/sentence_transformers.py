"""Sentence Transformers, whose contrastive losses each have a twin that embeds a few rows at a time."""

from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks.base import Stack
from oomph.stacks.calls import only_call, together, with_import
from oomph.stacks.script import called_name

_SHARED_POSITIONS = 2  # after these, the twins take their arguments in different orders


def cached_loss(job: Job, rows: int) -> Iterator[Edit | None]:
    call = only_call(job, "contrastive-loss")
    if call is None or called_name(call.node) != call.callee or len(call.node.args) > _SHARED_POSITIONS:
        return
    name, script, function = f"Cached{call.callee}", call.script, call.node.func
    written = script.code(function)
    renamed = Edit((script.replacing(function, written.removesuffix(call.callee) + name),))
    edit = together([renamed, call.setting("mini_batch_size", rows, is_unset=True)])
    if edit and written == call.callee:
        module = script.source_of(call.callee)
        edit = with_import(edit, call, module, name) if module else None
    yield edit and replace(edit, says=f"{name} with mini_batch_size={rows}")


STACK = Stack(
    name="sentence-transformers",
    is_used=lambda clues: "sentence_transformers" in clues.apis or clues.logs("multiple negatives ranking"),
    examples={"cached-loss": "loss = losses.CachedMultipleNegativesRankingLoss(model, mini_batch_size=$rows)"},
    editors={Setting.CACHED_LOSS: cached_loss},
)
