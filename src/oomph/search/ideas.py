"""The changes that are worth a trial, each with its wording, its harm and its cost."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from oomph.changes import in_general as remedy
from oomph.model.job import Job
from oomph.model.report import Results
from oomph.search.knobs import Knob, numbers_of, words_of
from oomph.search.texts import Setting, Value
from oomph.search.variant import CAP, TRAINING, Outcome, Variant

HARM = ("same", "rounding", "different")
_MOST_ROWS, _MOST_PATTERNS = 256, 8
_LEAN = ("adafactor", "sgd")
_SHARDS = (2, 4, 8, 16, 32, 64)
_WORTH_IT = 0.1  # of the peak
_FRAGMENTED = 1.02
_HAS_BFLOAT16 = (8, 0)
_RECOMPUTES = "about a third more compute"
_NO_COST = "no more compute"
_BATCH_NORM = "Batch norm sees only one micro-batch at a time."
_ACCUMULATE = {
    "torch": "(loss / {k}).backward()\nif (step + 1) % {k} == 0:\n    optimizer.step()\n    optimizer.zero_grad()",
    "trainer": "TrainingArguments(gradient_accumulation_steps={k}, ...)",
    "lightning": "Trainer(accumulate_grad_batches={k})",
    "keras": "keras.optimizers.Adam(gradient_accumulation_steps={k})  # with a batch of {rows}",
    "jax": "optimizer = optax.MultiSteps(optimizer, every_k_schedule={k})  # with a batch of {rows}",
    "tf1": "# oomph remedies session_batching\ntrain_in_pieces(session, train_op, loss, pairs, feeds, rows={rows})",
    "keras-tf1": "# this Keras has no setting for it: wrap the optimizer to update every {k} batches of {rows}",
    "tf2": "# oomph remedies keras_batching has gradients_in_pieces; give it rows={rows}",
}
_FLOAT16 = """scaler = torch.amp.GradScaler()  # once
with torch.autocast("cuda", dtype=torch.float16):
    loss = criterion(model(x), y)
scaler.scale(loss).backward()
scaler.step(optimizer)
scaler.update()"""
_TILING = {"tf1": "session_tiling", "keras": "keras_tiling", "tf2": "keras_tiling"}
_KNOBS: dict[str, tuple[str, Results, str]] = {
    "evaluation-batch": ("batch-evaluation", "rounding", "the same compute, in more calls"),
    "batch": ("smaller-batch", "different", "the same compute for each example, in more calls"),
    "size": ("smaller-input", "different", "less compute, on less detail"),
    "model": ("smaller-model", "different", "less compute, for another model"),
    "other": ("lower-setting", "different", "unknown"),
}


class Idea(NamedTuple):
    slug: str
    label: str  # a few words, for progress and charts
    summary: str
    results: Results
    cost: str
    variant: Variant
    code: str | None = None
    caveats: tuple[str, ...] = ()


def together(ideas: Sequence[Idea]) -> Idea:
    variant = Variant()
    for idea in ideas:
        variant = variant.plus(idea.variant)
    return Idea(
        "+".join(dict.fromkeys(idea.slug for idea in ideas)),
        " + ".join(idea.label for idea in ideas),
        " ".join(idea.summary for idea in ideas),
        max((idea.results for idea in ideas), key=HARM.index),
        "; ".join(dict.fromkeys(idea.cost for idea in ideas if idea.cost != _NO_COST)) or _NO_COST,
        variant,
        "\n".join(idea.code for idea in ideas if idea.code) or None,
        tuple(dict.fromkeys(caveat for idea in ideas for caveat in idea.caveats)),
    )


def lowered(knob: Knob, value: int) -> Idea:
    slug, results, cost = _KNOBS[knob.kind]
    values = knob.at(value)
    summary = " and ".join(f"{old.name} from {old.shown(old.value)} to {old.shown(new)}" for old, new in values)
    label = " ".join(f"{setting.name} {setting.shown(new)}" for setting, new in values)
    caveats = ("Check what this setting means: only its effect on memory is known.",) * (knob.kind == "other")
    return Idea(slug, label, f"Lower {summary}.", results, cost, Variant(values), None, caveats)


def micro_batches(knob: Knob, rows: int, accumulation: Setting | None, job: Outcome) -> Idea:
    """`rows` divides the batch."""
    k, variant, code = knob.value // rows, Variant(knob.at(rows)), None
    caveats = [_BATCH_NORM] * job.has_batch_norm
    summary = f"Run each batch of {knob.value:,} as {k:,} micro-batches of {rows:,}"
    if accumulation:
        times = numbers_of(accumulation)[0] * k
        variant = variant.plus(Variant(((accumulation, (times,)),)))
        summary += f", with {accumulation.name} {times}."
        caveats.append(f"That {accumulation.name} accumulates gradients is inferred from its name.")
    else:
        summary += ", and add up their gradients."
        is_run = job.is_torch and job.dialect != "keras"
        # The sum of the gradients is as large as the weights.
        kept = Variant(what_ifs=(("keep-gradients", None),)) if is_run else Variant(scales=(("parameters", 2),))
        variant, code = variant.plus(kept), _ACCUMULATE.get(job.dialect, _ACCUMULATE["tf1"]).format(k=k, rows=rows)
    caveats.append("Any schedule must count updates, and a loss that compares rows comes out differently.")
    results: Results = "different" if job.has_batch_norm else "rounding"
    label = f"{k} micro-batches of {rows}"
    return Idea("accumulate-gradients", label, summary, results, _KNOBS["batch"][2], variant, code, tuple(caveats))


def tiling(knob: Knob, value: int, job: Outcome) -> Idea | None:
    """A tile costs about what an image of its size does."""
    name = "torch_tiling" if job.is_torch and job.dialect != "keras" else _TILING.get(job.dialect)
    operations = " ".join(job.operations).lower()
    is_dense = re.search(r"matmul|addmm|\bb?mm\b|linear|attention", operations)
    if not name or not knob.is_area or "conv" not in operations or is_dense or job.has_batch_norm:
        return None
    size = " x ".join(setting.shown(new) for setting, new in knob.at(value))
    size = f"the size that {knob.name} {size} gives" if knob.settings[0].is_fraction else size
    return Idea(
        "tile-input",
        "tiles",
        f"Keep the whole image, and train on it in exact tiles of up to {size}, halo included.",
        "rounding",
        "a third more compute, and the halos",
        Variant(),
        f"oomph remedies {name} -o tiling.py  # it begins with an example",
        ("The peak is that of an image of a tile's size. The whole image, its output and the loss come on top.",),
    )


def _has_bfloat16(job: Outcome) -> bool:
    device = job.report.plan.device
    return not device or (device.capability or _HAS_BFLOAT16) >= _HAS_BFLOAT16


def switches(settings: Sequence[Setting], job: Outcome, on_cpu: bool, is_named: bool) -> Iterator[Idea]:
    """The job's own."""
    halves = ["bf16", "bfloat16"] * (on_cpu or _has_bfloat16(job)) + ["fp16", "float16"]
    precisions: list[tuple[bool, Idea]] = []
    for setting in settings:
        words = words_of(setting.name)
        value: Value | None = True if setting.value is False else None
        if isinstance(setting.value, str) and setting.value not in (*halves, "bf16", "bfloat16"):
            value = next((half for half in halves if half in setting.choices), None)
        if "optim" in words and isinstance(setting.value, str) and setting.value.lower() not in _LEAN:
            value = next((c for lean in _LEAN for c in setting.choices if c.lower() == lean), None)
        if value is None or (not is_named and re.search(r"\b(?:no|disable|eval|save|load|resume)\b", words)):
            continue
        label = setting.name + f" {value}" * (value is not True)
        variant, summary = Variant(((setting, value),)), f"Turn on {label}." if value is True else f"Set {label}."
        if re.search(r"checkpointing|(?:grad\w*|act\w*) (?:checkpoint|ckpt)|recompute|remat", words):
            yield Idea("checkpoint-activations", label, summary, "same", _RECOMPUTES, variant)
        elif "optim" in words and value is not True:
            yield Idea("leaner-optimizer", label, summary, "different", _NO_COST, variant)
        elif value is not True:
            results: Results = "rounding" if re.search(r"mixed|amp", words) else "different"
            yield Idea("half-precision", label, summary, results, _NO_COST, variant)
        elif re.search(rf"\b(?:amp|autocast|mixed precision|{'|'.join(halves)})$", words):
            precisions.append(("fp16" in words, Idea("mixed-precision", label, summary, "rounding", _NO_COST, variant)))
        elif is_named:
            yield Idea("switch", label, summary, "different", "unknown", variant)
    yield from [min(precisions, key=lambda found: found[0])[1]] if precisions else []


def expandable(job: Outcome, on_cpu: bool) -> Iterator[Idea]:
    """Only where the tensors alone would fit."""
    assert job.figures
    if job.is_torch and not on_cpu and job.load_of(job.figures.tensor_bytes) < _FRAGMENTED:
        setting = "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"
        summary = "Let the allocator grow its segments, so that less is lost between them."
        yield Idea("allocator-setting", setting, summary, "same", _NO_COST, Variant(environment=(setting,)))


def from_outside(job: Outcome, on_cpu: bool) -> Iterator[Idea]:
    """What needs no edit, and no flag of the job's."""
    remedies: tuple[tuple[str, str | None], ...] = ()
    yield from expandable(job, on_cpu)
    if job.dialect == "jax" and job.is_capped and not on_cpu:
        setting = "XLA_PYTHON_CLIENT_MEM_FRACTION=0.9"
        yield Idea(
            "raise-cap", setting, "Let JAX have more of the card.", "same", _NO_COST, Variant(environment=(setting,))
        )
    if job.is_over_in("evaluation") and job.is_torch and job.keeps_evaluation:
        remedies = (("no-grad-evaluation", None),)
        summary = "Keep no activations while evaluating."
        yield Idea("evaluate-without-gradients", remedies[0][0], summary, "same", _NO_COST, Variant(remedies=remedies))
    if job.is_over_in("evaluation") and (job.is_torch or job.dialect == "tf1"):
        yield _split(job, remedies)
    if job.is_over_in(*TRAINING) and job.is_torch and job.dialect != "keras" and (names := _blocks(job)):
        summary = f"Keep only the inputs of {', '.join(names)}, and compute them again in the backward pass."
        variant = Variant(remedies=(("checkpoint", ",".join(names)),))
        yield Idea("checkpoint-activations", f"checkpoint={','.join(names)}", summary, "same", _RECOMPUTES, variant)


def _split(job: Outcome, remedies: tuple[tuple[str, str | None], ...]) -> Idea:
    size, rows = job.phases["evaluation"], _MOST_ROWS
    if job.evaluated_rows:
        # Half of what there seems to be room for, since the inputs and the outputs stay whole.
        share = max(1 - job.fixed_load, 0) / max(job.load_of(size) - job.fixed_load, 1e-9)
        rows = min(1 << max(int(job.evaluated_rows * min(share, 1) / 2).bit_length() - 1, 0), rows)
    return Idea(
        "batch-evaluation",
        f"split-evaluation={rows}",
        f"Evaluate {rows:,} at a time. Training, and what is tested, stay as they are.",
        "rounding",
        _KNOBS["evaluation-batch"][2],
        Variant(remedies=(*remedies, ("split-evaluation", None if rows == _MOST_ROWS else str(rows)))),
    )


def _blocks(job: Outcome) -> list[str]:
    """The outermost repeated modules that have parts; else the model's own parts that have."""
    patterns: dict[str, int] = {}
    for module in sorted(job.modules):
        parts = module.split(".")
        index = next((i for i, part in enumerate(parts) if part.isdecimal()), 0)
        if 0 < index < len(parts) - 1:
            pattern = f"{parts[index - 1]}.*"
        elif len(parts) > 2 and not any(
            re.match(rf"[^.]*\.{re.escape(parts[1])}\.(.*\.)?\d+\.", m) for m in job.modules
        ):
            pattern = parts[1]
        else:
            continue
        patterns[pattern] = patterns.get(pattern, 0) + 1
    names = [name for name in sorted(patterns, key=lambda name: -patterns[name]) if re.fullmatch(r"[^\s,=]+", name)]
    return names[:_MOST_PATTERNS]


def mixed_precision(job: Outcome) -> Idea:
    is_keras = job.dialect == "keras"
    code = remedy("mixed-precision", Job(stacks=("tf2",) if is_keras else (job.dialect, "torch"))).snippet
    code = _FLOAT16 if job.dialect == "torch" and not _has_bfloat16(job) else code
    variant = Variant(what_ifs=(("mixed-precision", "keras" if is_keras else None),))
    caveats = ("The model was run in 16 bits, and the loss in 32. With float16, scale the loss.",)
    return Idea(
        "mixed-precision", "mixed precision", "Use mixed precision.", "rounding", _NO_COST, variant, code, caveats
    )


def on_paper(job: Outcome, on_cpu: bool) -> Iterator[list[Idea]]:
    """Series of ideas that rescale the trace. Of each, the first that fits will do."""
    peak = job.report.peak
    assert peak
    if job.is_capped and not on_cpu and job.dialect != "jax":
        summary = "Let the allocator have the whole card, as one pool: no memory fraction, limit or growth."
        yield [Idea("raise-cap", "no cap", summary, "same", _NO_COST, Variant(scales=((CAP, 1),)))]
    if peak.by_role["optimizer"] > _WORTH_IT * peak.tensor_bytes:
        lean = remedy("leaner-optimizer", Job(stacks=(job.dialect,)))
        variant = Variant(scales=(("optimizer", 0),))
        summary = "Use an optimizer that keeps next to nothing for each weight."
        yield [Idea(lean.slug, "no optimizer slots", summary, lean.results, _NO_COST, variant, lean.snippet)]
    if job.state > _WORTH_IT * peak.tensor_bytes and job.is_torch and not on_cpu:
        shard = remedy("shard-state", Job(stacks=("torch",)))
        yield [
            Idea(
                shard.slug,
                f"sharded over {count}",
                f"Shard the weights, gradients and optimizer slots over {count} such GPUs, each with this batch.",
                "different",
                f"{count} GPUs, and traffic between them",
                Variant(scales=tuple((role, 1 / count) for role in ("parameters", "gradients", "optimizer"))),
                shard.snippet,
                ("The layer that is running is gathered whole, and NCCL has buffers. Neither is counted.",),
            )
            for count in _SHARDS
        ]
