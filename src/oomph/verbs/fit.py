"""`oomph fit`: dry runs of a command with this or that changed, until one fits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from oomph.doctor.plan import report_on
from oomph.launch.dry_run import Options, dry_run
from oomph.launch.environment import as_typed
from oomph.launch.experiment import Experiment
from oomph.model.dry_run import DryRun
from oomph.model.fit import FitReport
from oomph.model.plan import PlanReport
from oomph.search.answer import answer
from oomph.search.knobs import named
from oomph.search.lab import Lab
from oomph.search.settings import settings_of, shell_script_of
from oomph.search.strategy import Strategy
from oomph.search.variant import Outcome, Variant, rescaled
from oomph.simulate.judgement import Judgement
from oomph.simulate.timeline import Timeline
from oomph.sources.dry_run import catching
from oomph.verbs.plan import capacity_of, cards_named, common_cards, run_for

_NAME_ONE = "To search for a change, name your card with --gpu or --memory."


def fit(
    command: tuple[str, ...],
    gpu: str | None,
    memory: str | None,
    vary: tuple[str, ...],
    options: Options,
    say: Callable[[str], None],
    ram: str | None = None,
) -> FitReport:
    ram_bytes = None if ram is None else capacity_of(ram)
    cards, options = cards_named(gpu, memory, options.on_cpu), replace(options, judges_ram=ram is not None)
    command, on_cpu = as_typed(command), options.on_cpu
    run = run_for(command, cards, options, say)
    plan = report_on(run, cards, on_cpu, ram_bytes)
    card = plan.plan.device or cards[-1]
    runs: dict[Variant, tuple[DryRun, set[str]]] = {Variant(): (run, set())}

    has_caught = catching.has_caught(run)

    def attempt(variant: Variant) -> Outcome:
        real = variant._replace(scales=())
        if real not in runs:
            files = {text.path: text.encoded() for text in real.texts.values() if text.path}
            experiment = Experiment(dict(real.remedies + real.what_ifs), files, real.environment)
            words, start = _runnable(real, command), partial(dry_run, experiment=experiment)
            tried = run_for(words, (card,), options, say, start)
            if catching.has_caught(tried) and not has_caught:  # a size that the job lowers again is none that fits
                tried = run_for(words, (card,), replace(options, runs_out=False), say, start)
            runs[real] = tried, experiment.applied
        found, applied = runs[real]
        found = rescaled(found, dict(variant.scales)) if variant.scales else found
        report = report_on(found, (card,), on_cpu, ram_bytes)
        return Outcome(report, found, _fullest_gpu(found, report, on_cpu), frozenset(applied), variant.is_coarse)

    job = Outcome(plan, run, _fullest_gpu(run, plan, on_cpu))
    lab = Lab(command, job, attempt, say)
    if plan.plan.fits_on:
        return answer(lab, (), None, (f"It fits these common cards: {', '.join(plan.plan.fits_on)}.", _NAME_ONE))
    if not job.figures or job.is_stopped:
        return answer(lab, (), None)
    settings = settings_of(command, run.discoveries, job.input)
    aliases = {short: f.name for p in run.discoveries for f in p.flags for short in f.spellings}
    strategy = Strategy(lab, named(settings, vary, aliases) if vary else settings, bool(vary), on_cpu)
    if not job.has_room:
        strategy.shrink()
    elif job.verdict == "fits" and not has_caught:
        strategy.grow()
    larger = report_on(run, common_cards(), on_cpu).plan.fits_on if not on_cpu and not job.has_room else ()
    return answer(lab, strategy.knobs, next(iter(larger), None))


def _fullest_gpu(run: DryRun, report: PlanReport, on_cpu: bool) -> Judgement | None:
    if on_cpu or not report.plan.devices or not report.plan.device:
        return None
    found = max(report.plan.devices, key=lambda device: device.high_bytes)
    timelines = (Timeline(r, found.device, is_gpu=True) for r in run.records if r.rank == found.rank and r.blocks)
    return Judgement(max(timelines, key=lambda timeline: timeline.peak), report.plan.device)


def _runnable(variant: Variant, command: tuple[str, ...]) -> tuple[str, ...]:
    """A shell does not see the guard's layer of files, so it is given a changed script as a string."""
    words, script = variant.words(command), shell_script_of(command)
    changed = variant.texts.get(script) if script else None
    if not changed:
        return words
    if shell_script_of(words[:1]):
        return (*changed.contents[2:].partition("\n")[0].split(), "-c", changed.contents, *words)
    return (words[0], "-c", changed.contents, *words[1:])
