"""A library beside the framework could not get memory of its own."""

from oomph.causes.making import finding
from oomph.clues.case import Case
from oomph.clues.sentences import the_request, the_timing
from oomph.model.report import Finding
from oomph.model.symptom import Sign


def diagnose(case: Case) -> list[Finding]:
    library = case.symptom.detail or "A library"
    is_explicit = case.symptom.sign is Sign.LIBRARY_ALLOCATION_FAILED
    is_certain = (
        is_explicit or case.also_shows(Sign.POOL_REFUSED, Sign.DRIVER_RETRIED, Sign.SCRATCH_DECLINED) is not None
    )
    takes_all = case.job.framework in ("tensorflow", "jax")
    workspace = finding(
        case,
        "workspace",
        "likely" if is_certain else "suspected",
        f"Out of GPU memory: {library} found no room to work"
        if is_certain
        else f"Probably out of GPU memory: {library} could not start or find a way to run",
        [
            f"{library} needs some memory beyond the tensors, for a handle or for scratch space.",
            "By default the framework takes most of the card at start-up, which can leave it none."
            if takes_all
            else None,
            the_request(case),
            the_timing(case),
            None
            if is_certain
            else "The message does not say why. Mismatched CUDA or cuDNN versions give the same one.",
            "A bad index does too, when its assertion was printed earlier."
            if library == "cuBLAS" and not takes_all
            else None,
        ],
        settled_by="watch-card",
        hints=["free-the-device", *([] if is_certain else ["match-versions"])],
    )
    other = finding(
        case,
        "other-process",
        "suspected",
        "Another process may hold the card",
        ["The log gives no figures for the card."],
        hints=("free-the-device", "choose-device"),
        settled_by="list-processes",
    )
    return [workspace, other]
