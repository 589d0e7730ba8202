"""The sections of a search: the verdict, the cause and the fix, then the other ways, then what was tried."""

import shlex
from collections.abc import Iterator

from oomph.model.fit import FitReport, Knob, Option, Search, Trial
from oomph.model.units import format_bytes
from oomph.report.findings import advice, cause
from oomph.report.fix import fix_section
from oomph.report.measured import over_time
from oomph.report.plan import by_line, by_role, own_error
from oomph.report.sections import GRADES, Item, Section

_BRIEF_OPTIONS = 2


def opening(report: FitReport, verbose: bool) -> Iterator[Section]:
    search = report.fit
    yield Section("title", "", (Item(report.summary, "simulated"),))
    remarks = []
    if search.as_it_stands not in ("", report.summary):
        remarks.append(f"As it stands: {search.as_it_stands}.")
    if search.smallest_card:
        remarks.append(f"The smallest common card that it fits as it stands is {search.smallest_card}.")
    if search.floor and all(knob.moves_memory is False for knob in search.knobs) and not search.error:
        remarks.append("No setting that could lower memory was found. --vary names one.")
    yield Section("prose", "", tuple(map(Item, remarks)), continues=True)
    if search.error:
        yield own_error(search.error, search.is_guards_error, bool(report.peak), verbose)


def findings(report: FitReport, verbose: bool) -> Iterator[Section]:
    """The causes are of the job as it stands. Their untried advice is shown only where no change was found."""
    for finding in report.findings[:1]:
        yield from cause(report, finding, verbose)
    yield fix_section(report)
    options = _other_options(report)
    if not verbose:
        options = [] if report.fix else options[:1]
    verified_heading = "Also shown to fit" if report.fix else "Shown to fit by a dry run"
    for heading, verified in ((f"{verified_heading}, least harmful first", True), ("Not verified", False)):
        yield Section("steps", heading, tuple(_option(option) for option in options if option.verified == verified))
    yield Section("pairs", "How much larger it could go, one at a time", tuple(_room_to_grow(report.fit)))
    for index, finding in enumerate(report.findings if verbose else report.findings[:1]):
        if index:
            yield from cause(report, finding, verbose)
        if verbose or not (report.fix or options):
            yield from advice(finding, verbose, is_beside_a_fix=report.fix is not None and not index)


def closing(report: FitReport, verbose: bool) -> Iterator[Section]:
    if not verbose:
        return
    if report.peak and report.findings:
        yield by_role(report.peak)
        yield by_line(report.peak, verbose)
    yield Section("pairs", "Trials", tuple(map(_trial, report.fit.trials)))
    yield Section("pairs", "Settings found", tuple(map(_knob, report.fit.knobs)))
    yield over_time(report, verbose)


def in_passing(report: FitReport) -> Iterator[Item]:
    options = _other_options(report)[0 if report.fix else 1 :]
    for option in options[:_BRIEF_OPTIONS]:
        tried = "shown to fit" if option.verified else "not verified"
        yield Item(f"{option.summary} ({GRADES[option.results].lower()}; {tried})", "Or")
    if options[_BRIEF_OPTIONS:]:
        yield Item(", ".join(option.slug for option in options[_BRIEF_OPTIONS:]), "Or")


def _other_options(report: FitReport) -> list[Option]:
    """Those that are not the fix itself."""
    fix = report.fix
    chosen = (fix.diff or fix.patch or None, fix.command) if fix else None
    return [option for option in report.fit.options if (option.diff or None, option.command) != chosen or option.code]


def _option(option: Option) -> Item:
    peak = option.peak
    size = f"{'Peak' if option.verified else 'Estimated peak'} {format_bytes(peak.total_bytes)}"
    if peak.high_bytes > peak.total_bytes:
        size += f" (at most {format_bytes(peak.high_bytes)})"
    cost = option.time_taken or f"Cost: {option.cost}."
    sentences = [option.summary, f"{size}.", f"{GRADES[option.results]}.", cost, *option.caveats]
    if option.command and (option.diff or option.code):
        sentences.append("Make the change, and then run the command.")
    return Item(
        " ".join(sentences), code=option.code or "", patch=option.diff or "", command=shlex.join(option.command or ())
    )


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
