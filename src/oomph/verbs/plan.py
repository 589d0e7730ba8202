"""`oomph plan`: a dry run of a command, judged against a card, with a tried fix if one change is enough."""

from functools import partial

from msgspec.structs import replace

from oomph.doctor.advice import proposals
from oomph.doctor.plan.limits import graph_repair
from oomph.model.plan import PlanReport
from oomph.trials.answer import fix_of
from oomph.trials.bench import Bench
from oomph.trials.search import Search
from oomph.verbs.cells import CellNames
from oomph.verbs.dry_runs import DryRuns, Request, Say


def plan(request: Request, say: Say, tries_a_fix: bool = True) -> PlanReport:
    names = CellNames(request.command)
    return names.within(_plan(request, names.saying(say), tries_a_fix))


def _plan(request: Request, say: Say, tries_a_fix: bool) -> PlanReport:
    runs = DryRuns(request, say)
    job = runs.as_it_stands()
    report = job.report
    # A job that is in doubt would be so with any change, so no fix could be shown to work.
    if not tries_a_fix or report.verdict == "fits" or report.plan.doubts or job.failure:
        return report
    repair = graph_repair(runs.run)
    if job.is_device_enough and not repair:
        return report
    bench = Bench(job, runs.with_edit, say)
    announce = partial(say, f"{report.summary}. Trying a fix; Ctrl-C or --no-fix skips that")
    try:
        if repair:
            announce()
            bench.try_repair(repair)
        else:
            Search(bench, proposals).briefly(announce)
    except KeyboardInterrupt:
        say("the trial was stopped")
    fix = fix_of(bench)
    if fix is None or fix.results == "different":  # fit may then find a pile of changes that does less harm
        return replace(report, fix=fix)
    return replace(report, fix=fix, findings=tuple(replace(finding, next_step=None) for finding in report.findings))
