"""The sections of a search: what to run first, then the other ways, then what was tried."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from oomph.model.fit import FitReport, Knob, Option, Search, Trial
from oomph.model.units import format_bytes
from oomph.report.outline import Item, Section, usual_findings
from oomph.report.plan import by_line, by_role, own_error

_RESULTS = {"same": "Same results", "rounding": "Same results up to rounding", "different": "Changes results"}


def opening(report: FitReport, verbose: bool) -> Iterator[Section]:
    search = report.fit
    yield Section("title", "", (Item(report.summary, "simulated"),))
    remarks = [f"As it stands: {search.as_it_stands}."] * (search.as_it_stands != report.summary)
    remarks += [f"The smallest common card that it fits as it stands is {search.smallest_card}."] * bool(
        search.smallest_card
    )
    if search.floor and not any(knob.moves_memory for knob in search.knobs) and not search.error:
        remarks.append("No setting that could lower memory was found. --vary names one.")
    yield Section("prose", "", tuple(map(Item, remarks)))
    if search.error:
        yield own_error(search.error, search.is_guards_error, bool(report.peak), verbose)
    for heading, verified in (("Shown to fit by a dry run, least harmful first", True), ("Not verified", False)):
        yield Section("steps", heading, tuple(_option(o) for o in search.options if o.verified == verified))
    yield Section("pairs", "How much larger it could go, one at a time", tuple(_room_to_grow(search)))


def findings(report: FitReport, verbose: bool) -> Iterator[Section]:
    """The plan's causes matter most when no change was found."""
    if verbose or report.verdict != "fits":
        yield from usual_findings(replace(report, peak=None), verbose)  # which would call it measured
        yield from (by_role(report.peak), by_line(report.peak, verbose)) if report.peak and report.findings else ()


def closing(report: FitReport, verbose: bool) -> Iterator[Section]:
    if verbose:
        yield Section("pairs", "Trials", tuple(map(_trial, report.fit.trials)))
        yield Section("pairs", "Settings found", tuple(map(_knob, report.fit.knobs)))


def _option(option: Option) -> Item:
    peak = option.peak
    most = f" (at most {format_bytes(peak.high_bytes)})" * (peak.high_bytes > peak.total_bytes)
    facts = f"{'Peak' if option.verified else 'Estimated peak'} {format_bytes(peak.total_bytes)}{most}"
    text = " ".join((option.summary, f"{facts}. {_RESULTS[option.results]}. Cost: {option.cost}.", *option.caveats))
    then = "# with that change made, run:" if option.command and (option.diff or option.code) else None
    code = (option.diff, option.code, then, shlex.join(option.command or ()))
    return Item(text, code="\n".join(filter(None, code)))


def _room_to_grow(search: Search) -> Iterator[Item]:
    for knob in search.knobs if search.trials[0].verdict == "fits" else ():
        if knob.largest and knob.value:
            is_larger = knob.largest > knob.value
            yield Item(
                f"from {knob.value} to {knob.largest}" if is_larger else "no larger value was shown to fit", knob.name
            )


def _trial(trial: Trial) -> Item:
    label = (trial.knob or "as it stands") + (f" {trial.value}" if trial.value else "")
    parts = (format_bytes(trial.peak.total_bytes) if trial.peak else "", trial.verdict.replace("-", " "), trial.why)
    return Item(", ".join(filter(None, parts)) + f" (with {', '.join(trial.beside)})" * bool(trial.beside), label)


def _knob(knob: Knob) -> Item:
    effect = {True: "moves the peak", False: "does not move the peak", None: "not tried"}[knob.moves_memory]
    return Item(f"{knob.value}, {effect}", knob.name)
