"""A training loop that the user wrote in PyTorch."""

import ast
import re
from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.model.knob import Setting
from oomph.stacks import knobs, old_pytorch, remedies
from oomph.stacks.base import Clues, Example, Stack
from oomph.stacks.calls import in_each, only_call, together, users_call
from oomph.stacks.environment import with_variable
from oomph.stacks.loop_autocast import under_autocast
from oomph.stacks.loop_pieces import in_pieces
from oomph.stacks.region import NotSafe, region_of
from oomph.stacks.script import called_name, script_at

_MAY_CHANGE_UPDATES = "The loop seems to count batches, or not to divide its loss, so its updates would change."
_FIRST_WITH_ADAFACTOR = (2, 5)
_ALLOCATOR_VARIABLES = ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF")  # the first that is set hides the other

EXAMPLES: dict[str, Example] = {
    "half-weights-as-loaded": "from_pretrained(name, torch_dtype=torch.bfloat16)  # or load it in 4 bits",
    "smaller-batch": "DataLoader(dataset, batch_size=$batch)",
    "accumulate-gradients": "for xs, ys in zip(x.chunk(2), y.chunk(2)):\n"
    "    (criterion(model(xs), ys) * len(xs) / len(x)).backward()\n"
    "optimizer.step()",
    "batch-evaluation": "with torch.no_grad():\n    outputs = [model(part).cpu() for part in x.split(32)]",
    "evaluate-without-gradients": "with torch.no_grad():\n    output = model(x)",
    "shard-state": "for layer in [*model.layers, model]:\n    torch.distributed.fsdp.fully_shard(layer)",
    "checkpoint-activations": "x = torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False)  # 1.11 and later",
    "mixed-precision": 'with torch.autocast("cuda", dtype=torch.bfloat16):  # RTX 30 series, A100 and later\n'
    "    loss = criterion(model(x), y)",
    "fused-attention": "out = F.scaled_dot_product_attention(q, k, v)  # 2.0 and later",
    "freeze-layer": "layer.requires_grad_(False)  # before creating the optimizer",
    "leaner-optimizer": "optimizer = torch.optim.SGD(model.parameters(), lr=lr)",
    "optimizer-in-place": "optimizer = torch.optim.AdamW(model.parameters(), lr=lr, foreach=False)",
    "half-weights": "model = model.to(torch.bfloat16).to(device)",
    "load-on-cpu": 'model.load_state_dict(torch.load(path, map_location="cpu"))',
    "release-model": "del model, optimizer; gc.collect()",
    "raise-cap": "torch.cuda.set_per_process_memory_fraction(1.0)  # or delete the call",
    "leave-room": "torch.cuda.empty_cache()  # just before the failing line",
    "stream-input": "for x, y in loader:\n    x, y = x.to(device), y.to(device)",
    "drop-history": "total_loss += loss.item()  # and outputs.append(out.detach().cpu())",
    "free-the-graph": "loss.backward()",
    "detach-state": "$name = $name.detach()  # for an LSTM, tuple(part.detach() for part in $name)",
    "fewer-workers": "DataLoader(dataset, num_workers=0)  # then raise it while it fits",
    "no-pinning": "DataLoader(dataset, pin_memory=False)",
    "stable-arguments": "model = torch.compile(model, dynamic=True)",
    "check-data": "assert torch.isfinite(x).all() and torch.isfinite(y).all()",
    "use-logits": "F.log_softmax(logits, dim=-1), F.logsigmoid(logits), F.cross_entropy(logits, labels)",
    "add-epsilon": "torch.sqrt(x + 1e-8), torch.log(p.clamp(min=1e-8)), x / (std + 1e-8)",
    "lower-learning-rate": "torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # before optimizer.step()",
    "wider-floats": 'torch.autocast("cuda", dtype=torch.bfloat16)',
}


def is_used(clues: Clues) -> bool:
    return clues.framework == "pytorch" and not old_pytorch.is_used(clues)


def batch(job: Job, rows: int) -> Iterator[Edit | None]:
    yield knobs.rows(job, Setting.BATCH, job.training.batch, rows) or loader_batch(job, rows)


def loader_batch(job: Job, rows: int) -> Edit | None:
    """In the training loader's own call. Where several have the batch's size, it is the one that shuffles."""
    loaders = [found for found in job.invocations_of("loader") if found.values["batch_size"] == job.training.batch]
    loaders = [found for found in loaders if found.is_direct]
    shuffling = [found for found in loaders if found.values["shuffle"]]
    return in_each(shuffling or loaders, "batch_size", rows, position=1) if job.training.has_loader else None


def micro_batches(job: Job, pieces: int) -> Iterator[Edit | None]:
    by_knobs, by_patch = list(knobs.micro_batches(job, pieces)), [in_pieces(job, pieces)]
    if accumulation_keeps_updates(job):
        yield from by_knobs + by_patch
    else:
        yield from by_patch + [edit and replace(edit, alters=_MAY_CHANGE_UPDATES) for edit in by_knobs]


def accumulation_keeps_updates(job: Job) -> bool:
    """Whether the job's own accumulation gives as many updates, each as large, with a smaller batch.

    A loop that counts its batches takes fewer updates, and one that does not divide its loss takes larger ones.
    """
    if job.invocations_of("accelerator"):
        return bool(job.training.has_loader)
    try:
        region = region_of(job)
    except NotSafe:
        return bool(job.training.has_loader)
    script, names = region.script, re.compile(r"accum|grad_acc|update_freq", re.I)
    nodes = [node for statement in (*region.statements, region.backward) for node in ast.walk(statement)]
    divisions = [node for node in nodes if isinstance(node, ast.BinOp | ast.AugAssign) and isinstance(node.op, ast.Div)]
    is_divided = any(names.search(script.code(node)) for node in divisions)
    loops = [node.iter for node in script.ancestors(region.backward) if isinstance(node, ast.For)]
    has_own_loop = any(names.search(script.code(loop)) for loop in loops)
    return is_divided == (job.training.loss_reduction != "sum") and (has_own_loop or bool(job.training.has_loader))


def precision(job: Job, dtype: str) -> Iterator[Edit | None]:
    yield from knobs.sixteen_bits(job, Setting.PRECISION, dtype)
    if not job.invocations_of("accelerator"):
        yield under_autocast(job, dtype)
    elif (call := only_call(job, "accelerator")) and not job.training.refuses_autocast:
        yield call.setting("mixed_precision", "bf16" if dtype == "bfloat16" else "fp16")


def checkpointing(job: Job, _: bool) -> Iterator[Edit | None]:
    yield knobs.switch(job, Setting.CHECKPOINTING)
    yield remedies.checkpoint(job)


def evaluation_batch(job: Job, rows: int | None) -> Iterator[Edit | None]:
    yield from knobs.evaluation_batch(job, rows)
    yield remedies.split_evaluation(rows)


def optimizer_in_place(job: Job, _: bool) -> Iterator[Edit | None]:
    """The fused kernel makes no copy, and refuses to be told of foreach."""
    optimizers = [found for found in job.invocations_of("optimizer") if not found.values.get("fused")]
    optimizers = [found for found in optimizers if found.values.get("foreach", False) is not False]
    yield in_each(optimizers, "foreach", False)


def optimizer(job: Job, name: str) -> Iterator[Edit | None]:
    """Adafactor's rate is relative to each weight's size, so Adam's would not suit it, and its own is used."""
    yield from knobs.optimizer(job, name)
    call = only_call(job, "optimizer")
    weights = call and call.argument("params", 0)
    if call and weights and name == "adafactor" and (job.version_of("torch") or ()) >= _FIRST_WITH_ADAFACTOR:
        torch, decay = call.script.name_for("torch"), call.argument("weight_decay")
        has_rates = "lr" in re.findall(r"\w+", call.script.code(weights))
        if torch and not has_rates and not isinstance(weights, ast.GeneratorExp):
            kept = f", weight_decay={call.script.code(decay)}" if decay else ""
            new = f"{torch}.optim.Adafactor({call.script.code(weights)}{kept})"
            says = f"Adafactor, at its own learning rate, in place of {call.callee}"
            yield Edit((call.script.replacing(call.node, new),), says=says)


def workers(job: Job, count: int) -> Iterator[Edit | None]:
    yield from knobs.any_number(Setting.WORKERS)(job, count)
    loaders = [found for found in job.invocations_of("loader") if found.is_direct]
    calls = [users_call(found) for found in loaders if int(found.values["num_workers"] or 0) > count]
    # These two are refused without workers.
    needs_some = any(
        call and (call.argument("persistent_workers") or call.argument("prefetch_factor")) for call in calls
    )
    if count or not needs_some:
        yield together(call and call.setting("num_workers", count) for call in calls)


def memory_cap(job: Job, _: None) -> Iterator[Edit | None]:
    for cap in job.invocations_of("cap"):
        script = script_at(cap.site.file)
        calls = [node for node in ast.walk(script.tree) if isinstance(node, ast.Call)] if script else []
        for call in calls:
            if script and call.lineno == cap.site.line and called_name(call) == "set_per_process_memory_fraction":
                says = "a fraction of 1.0 in set_per_process_memory_fraction(...)"
                yield from (Edit((script.replacing(given, "1.0"),), says=says) for given in call.args[:1])


def growing_allocator(job: Job, _: bool) -> Iterator[Edit | None]:
    """Added to the options that the user has set, in the variable that PyTorch will read."""
    if job.is_on_cpu or job.windows:
        return
    name = next((name for name in _ALLOCATOR_VARIABLES if job.variables.get(name)), _ALLOCATOR_VARIABLES[0])
    options = [option.strip() for option in re.findall(r"(?:\[[^]]*]|[^,])+", job.variables.get(name, ""))]
    if not any("cudaMallocAsync" in option for option in options):
        others = [option for option in options if not option.startswith("expandable_segments")]
        yield with_variable(job, name, ",".join([*others, "expandable_segments:True"]))


STACK = Stack(
    name="torch",
    is_used=is_used,
    examples=EXAMPLES,
    editors={
        Setting.BATCH: batch,
        Setting.MICRO_BATCHES: micro_batches,
        Setting.PRECISION: precision,
        Setting.CHECKPOINTING: checkpointing,
        Setting.EVALUATION_BATCH: evaluation_batch,
        Setting.EVALUATION_WITHOUT_GRADIENTS: lambda job, _: [remedies.no_grad_evaluation()],
        Setting.OPTIMIZER_IN_PLACE: optimizer_in_place,
        Setting.OPTIMIZER: optimizer,
        Setting.WORKERS: workers,
        Setting.MEMORY_CAP: memory_cap,
        Setting.GROWING_ALLOCATOR: growing_allocator,
    },
)
