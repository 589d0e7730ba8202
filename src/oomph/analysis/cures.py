"""Which remedies suit each cause, and in what order. A log, a live run and a dry run all ask here.

They differ only in how much they know: a figure of None is one that the evidence does not hold.
"""

import shlex
from typing import Any, NamedTuple

from msgspec.structs import replace

from oomph.analysis import savings
from oomph.analysis.case import Case
from oomph.catalog.gpus import GPUS
from oomph.model.device import Device
from oomph.model.report import Remedy
from oomph.model.symptom import Sign
from oomph.model.units import format_bytes

_SMALLEST_TILED, _TILE = 256, 512


class Step(NamedTuple):
    """What goes through the network at once."""

    batch: int | None
    image: tuple[int, int] | None
    is_training: bool
    is_evaluation: bool  # both can be true, where a log leaves it open
    can_be_halved: bool  # 32-bit floats, on a card that has 16-bit ones
    activation_bytes: int | None = None
    has_batch_norm: bool = False


class State(NamedTuple):
    """The weights, their gradients and the optimizer's slots."""

    is_trained: bool
    is_updated_at_once: bool = False  # by an optimizer that makes a temporary copy of all the weights
    largest_layer: str | None = None
    weight_bytes: int | None = None
    slot_bytes: int | None = None
    total_bytes: int | None = None
    wide_bytes: int | None = None  # in 32-bit floats
    temporary_bytes: int | None = None  # of that copy
    doubled_bytes: int | None = None  # made anew by a step while the old state is still alive


def _saves(size: int | None) -> str | None:
    return f"That saves {format_bytes(size)}." if size else None


def _accumulation(case: Case, saves: int | None, has_batch_norm: bool) -> Remedy | None:
    detail = " ".join(filter(None, ["This network has it." if has_batch_norm else None, _saves(saves)]))
    remedy = case.remedy_if_known("accumulate-gradients", detail, saves)
    return replace(remedy, results="different") if remedy and has_batch_norm else remedy


def for_activations(
    case: Case, step: Step, smaller_batch: Remedy | None, narrower: Remedy | None = None
) -> list[Remedy]:
    """The likeliest to be enough first."""
    image, is_single, size = step.image, step.batch == 1, step.activation_bytes
    half = size and size // 2
    spatial = [case.remedy("smaller-input", "Half an image's side is a quarter of the activations.")]
    if image and min(image) >= _SMALLEST_TILED:
        tile = min(_TILE, min(image) // 2)
        ratio = image[0] * image[1] / tile**2
        detail = f"A {tile} x {tile} tile has {ratio:.0f} times fewer pixels, and activations fall in proportion."
        spatial = [
            case.remedy("tile-input", detail, tile=tile),
            case.remedy("smaller-input", f"At {image[0] // 2} x {image[1] // 2} the activations are a quarter."),
        ]
    recomputed = f"It saves up to {format_bytes(size)}." if size else None
    remedies = [
        case.remedy("batch-evaluation") if step.is_evaluation and not is_single else None,
        smaller_batch if step.is_training else None,
        *(spatial if is_single else ()),
        narrower,
        _accumulation(case, half, step.has_batch_norm) if step.is_training and not is_single else None,
        case.remedy_if_known("checkpoint-activations", recomputed) if step.is_training else None,
        case.remedy_if_known("mixed-precision", _saves(half), half) if step.can_be_halved else None,
        *(() if is_single else spatial),
    ]
    return [remedy for remedy in remedies if remedy]


def for_evaluation(case: Case, keeps_graph: bool = False) -> list[Remedy]:
    return [*([case.remedy("evaluate-without-gradients")] if keeps_graph else []), case.remedy("batch-evaluation")]


def for_inputs(case: Case, size: int | None) -> list[Remedy]:
    return [case.remedy("stream-input", f"It saves up to {format_bytes(size)}." if size else None, size)]


def for_oversized(case: Case, size: int | None, dtype: str | None, is_attention: bool) -> list[Remedy]:
    remedies = [
        case.remedy_if_known("fused-attention", saves=size) if is_attention else None,
        case.remedy("check-shape"),
        savings.in_pieces(case),
        savings.use_float32(case, dtype, size),
    ]
    return [remedy for remedy in remedies if remedy]


def for_model_state(case: Case, state: State, needed: int | None = None) -> list[Remedy]:
    slots, wide, weights = state.slot_bytes, state.wide_bytes, state.weight_bytes
    trained = state.total_bytes - weights if state.total_bytes and weights else None
    frozen = f"With nearly all frozen, as LoRA does, that saves up to {format_bytes(trained)}." if trained else None
    temporary, doubled = state.temporary_bytes, state.doubled_bytes
    remedies = [
        case.remedy_if_known("optimizer-in-place", _saves(temporary), temporary) if state.is_updated_at_once else None,
        case.remedy("donate-state", _saves(doubled), doubled) if doubled else None,
        case.remedy("leaner-optimizer", _saves(slots) or "Without Adam's, that total halves.", slots)
        if state.is_trained and slots != 0
        else None,
        case.remedy(
            "freeze-layer",
            frozen or "For a language model, LoRA does this.",
            trained,
            layer=repr(state.largest_layer or "encoder"),
        )
        if state.is_trained
        else None,
        case.remedy("half-weights", _saves(wide // 2), wide // 2) if wide and weights and wide * 2 > weights else None,
        case.remedy("shard-state") if state.is_trained and case.is_on_card and state.total_bytes else None,
        case.remedy(
            "larger-device" if case.is_on_card else "more-ram", f"It needs {format_bytes(needed)}." if needed else None
        ),
    ]
    return [remedy for remedy in remedies if remedy]


def for_fragmentation(case: Case, setting: str | None, idle: int, shapes_may_vary: bool) -> list[Remedy]:
    """`setting` is the allocator's that is not yet in use, if it has one."""
    remedies = [
        case.remedy("allocator-setting", f"It recovers at most {format_bytes(idle)}.", idle, setting=setting)
        if setting
        else None,
        case.remedy("fixed-shapes", "Sizes that keep changing are what cuts memory up.") if shapes_may_vary else None,
    ]
    return [remedy for remedy in remedies if remedy]


def for_cap(case: Case, gain: int | None = None) -> list[Remedy]:
    return [case.remedy("raise-cap", f"That gives it at most {format_bytes(gain)} more." if gain else None, gain)]


def for_other_process(case: Case, taken: int | None = None) -> list[Remedy]:
    return [case.remedy("free-the-device", saves=taken), case.remedy("choose-device")]


def for_leak(case: Case, holder: str | None, may_hold_history: bool = False) -> list[Remedy]:
    """`holder` is the variable that grows, if one does."""
    if not holder:
        return [case.remedy("release-each-step")]
    return [*([case.remedy("drop-history")] if may_hold_history else []), case.remedy("keep-less", name=holder)]


def for_ram(case: Case, is_setup: bool, is_machine_full: bool = True, counts_workers: bool = True) -> list[Remedy]:
    """`counts_workers` is whether loader workers can be part of what ran out."""
    workers = case.remedy_if_known("fewer-workers") if counts_workers else None
    if is_setup:
        remedies = [case.remedy_if_known("half-weights"), case.remedy("release-model")]
    elif case.symptom.detail == "DataLoader" or case.symptom.sign is Sign.COMMIT_LIMIT:
        remedies = [workers, case.remedy("load-lazily")]
    else:
        remedies = [case.remedy("load-lazily"), workers]
    return [remedy for remedy in (*remedies, case.remedy("more-ram") if is_machine_full else None) if remedy]


def for_buffers(case: Case, kinds: list[str]) -> list[Remedy]:
    """For those of an input pipeline that fill the RAM, largest first."""
    slugs = {"cache": "cache-on-disk", "shuffle": "shuffle-earlier", "workers": "fewer-workers"}
    return [case.remedy(slug) for slug in dict.fromkeys(slugs.get(kind, "shorter-queue") for kind in kinds)]


def ask_fit(case: Case, card_bytes: int | None, named: Device | None = None) -> dict[str, Any]:
    """The next step, as arguments for a finding, where `oomph fit` can take it: a script, on a GPU."""
    is_elsewhere = case.symptom.device in ("MPS", "TPU", "XPU") or not case.is_on_card
    if is_elsewhere or case.job.in_notebook:
        return {}
    if named and named in GPUS:  # its size alone would lose which kernels it has
        return {"next_step": "find-change", "card": f"--gpu {shlex.quote(named.name)}"}
    card = f"--memory {format_bytes(card_bytes).replace(' ', '').replace(',', '')}" if card_bytes else "--gpu NAME"
    return {"next_step": "find-change", "card": card}


def pooled_allocator(case: Case) -> str | None:
    return "TF_GPU_ALLOCATOR=cuda_malloc_async" if case.speaks("tf2") else None
