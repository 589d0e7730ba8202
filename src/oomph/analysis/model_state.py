"""Memory that no batch size changes: weights, their gradients and the optimizer's slots."""

from msgspec.structs import replace

from oomph.analysis import cures, dead_ends
from oomph.analysis.case import Case
from oomph.analysis.evidence import HOG_SHARE, out_of, the_scene
from oomph.analysis.tensors import layer_of
from oomph.catalog.advice import futile
from oomph.model.report import Finding, Remedy
from oomph.model.units import MIB, format_bytes, tensor_bytes

# With its gradient and two slots, a weight of this size takes an eighth of a 2 GiB card.
_LARGE_WEIGHT = 64 * MIB
_COPIES_WITH_ADAM = 4
_SLOTS = {"Adam": 2, "Adadelta": 2, "Momentum": 1, "Adagrad": 1}


def model_state(case: Case) -> Finding | None:
    facts = case.facts
    size = facts.requested_bytes or tensor_bytes(facts.shape, "float32") or 0
    threshold = HOG_SHARE * facts.capacity_bytes / _COPIES_WITH_ADAM if facts.capacity_bytes else _LARGE_WEIGHT
    if case.role in ("weight", "gradient", "optimizer-slot") and size >= threshold:
        return _one_layer(case, size)
    if case.phase in ("setup", "optimizer") and case.symptom.detail != "array":
        return _whole_model(case)
    if facts.needed_bytes and (facts.argument_bytes or 0) * 2 >= facts.needed_bytes:
        return _whole_model(case)
    return None


def _one_layer(case: Case, size: int) -> Finding:
    layer = layer_of(case.symptom.operation)
    optimizer = case.job.training.optimizer
    slots = _SLOTS.get(optimizer or "", 0)
    total = size * (2 + slots)
    if optimizer and slots:
        held = f"the weights, their gradient and {optimizer}'s optimizer slot{'s' * (slots > 1)}"
        with_adam = ""
    else:
        held = "the weights and their gradient"
        with_adam = (
            "" if optimizer else f", or {format_bytes(size * _COPIES_WITH_ADAM)} with Adam's two optimizer slots"
        )
    return case.finding(
        "model-state",
        "likely",
        f"{out_of(case)}: the weights of {layer or 'one layer'} are too large",
        [
            *the_scene(case),
            f"To train, this layer needs {held}: {2 + slots} x {format_bytes(size)} = {format_bytes(total)} "
            f"whatever the batch{with_adam}.",
            "TensorFlow's BFC allocator had no piece of that size left."
            if case.job.framework == "tensorflow" and case.is_on_card
            else None,
        ],
        [
            case.remedy("shrink-layer", f"Half the size saves {format_bytes(total // 2)}.", total // 2),
            case.remedy(
                "freeze-layer",
                f"Here that saves {format_bytes(total - size)}.",
                total - size,
                layer=repr(layer or "dense"),
            ),
            case.remedy(
                "leaner-optimizer",
                f"Each slot is {format_bytes(size)} for this layer alone.",
                size * slots or None,
            )
            if slots or not optimizer
            else None,
            case.remedy("raise-cap", "That applies only if your code sets a memory fraction.")
            if case.is_on_card
            else None,
            case.remedy("larger-device" if case.is_on_card else "more-ram"),
        ],
        [
            *dead_ends.usual(case),
            futile("batch-generator") if case.is_on_card else None,
            *dead_ends.of_model_state(
                f"This layer's {format_bytes(total)} stays; only the activations beside it shrink."
            ),
        ],
    )


def _whole_model(case: Case) -> Finding:
    is_setup = case.phase == "setup"
    in_use = case.facts.in_use_bytes
    code = " ".join(f"{frame.site.file} {frame.site.code}" for frame in case.symptom.stack)
    remedies: list[Remedy | None] = []
    if is_setup:
        headline = "the model's weights do not fit"
        reason = "No batch was being processed, so the memory holds weights: this model's, or an earlier one's."
        half = in_use and f"That saves {format_bytes(in_use // 2)} of what is loaded so far."
        halved = case.remedy_if_known("half-weights", half or None, in_use and in_use // 2)
        if halved and "frompretrained" in code.replace("_", ""):  # it fails before there is a model to convert
            halved = replace(
                halved, snippet="from_pretrained(name, torch_dtype=torch.bfloat16)  # or load it in 4 bits"
            )
        remedies = [
            case.remedy_if_known("load-on-cpu") if "torch.load" in code or "serialization" in code else None,
            halved,
            case.remedy("release-model"),
            case.remedy("shrink-layer") if case.job.framework == "tensorflow" else None,
        ]
    else:
        headline = "the weights, gradients and optimizer slots do not fit together"
        reason = "With Adam, training takes four times the weights' size: weights, gradients and two optimizer slots."
    state = cures.State(is_trained=not is_setup, is_updated_at_once=not is_setup and "foreach" in code)
    return case.finding(
        "model-state",
        "likely" if in_use or case.facts.needed_bytes else "suspected",
        f"{out_of(case)}: {headline}",
        [*the_scene(case), reason],
        [*remedies, *cures.for_model_state(case, state)],
        [*(dead_ends.of_model_state() if case.phase else ()), *dead_ends.usual(case)],
        None if in_use or case.facts.needed_bytes else "watch-memory",
    )
