"""A function that is compiled again and again."""

from oomph.causes.making import finding
from oomph.clues.case import Case
from oomph.clues.sentences import (
    the_forecast,
)
from oomph.model.report import Finding
from oomph.model.units import format_bytes


def diagnose(case: Case) -> list[Finding]:
    name, growth = case.symptom.detail, case.symptom.growth
    is_rebuilt = growth is not None and growth.kind == "compilations"
    is_predict = bool(name and ("predict" in name or "one_step_on_data" in name))
    hints = ["compile-once", "stable-arguments"] if is_rebuilt else ["stable-arguments", "compile-once"]
    found = finding(
        case,
        "retracing",
        "firm",
        f"{name or 'A function'} is compiled again and again",
        [
            f"It had been compiled {growth.count:,} times by step {growth.step:,}." if growth else None,
            f"Memory grows by {format_bytes(round(growth.byte_rate))} a step."
            if growth and growth.byte_rate >= 1
            else None,
            the_forecast(growth) if growth else None,
            "Each retracing takes time, and keeps another compiled copy in memory.",
            "It happens when the function or model is created inside a loop, or gets a new shape or a new Python "
            "value on each call.",
            "At its limit, torch.compile stops compiling this function and runs it uncompiled."
            if case.job.framework == "pytorch" and case.symptom.survived
            else None,
        ],
        settled_by="watch-compiles",
        hints=["call-model-directly", *hints] if is_predict else hints,
        basis="measured" if growth else "inferred",
    )
    return [found]
