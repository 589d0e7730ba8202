"""Which causes a dry run shows, and in what order."""

from msgspec.structs import replace

from oomph.analysis.plan import demand, obstacles
from oomph.analysis.plan.case import WORTH_SAYING, Scene
from oomph.analysis.plan.fit import Fit
from oomph.analysis.plan.model_state import model_state
from oomph.analysis.plan.timeline import STATE
from oomph.model.dry_run import DryRun
from oomph.model.report import Finding


def findings_of(fit: Fit, run: DryRun) -> list[Finding]:
    """The likeliest cause first. A job that fits is told only of waste that it may not know of."""
    scene, timeline = Scene(fit, run), fit.timeline
    record, mark, least = timeline.record, timeline.mark, WORTH_SAYING * timeline.peak
    is_growing = fit.projected > least or any(growth.is_endless for growth in record.growths)
    if record.graph_growth and is_growing:
        return []  # the graph's own finding says it
    if fit.shortage is None:
        is_wasteful = mark.phase == "evaluation" and mark.keeps_graph and record.steps_run
        return [
            rule(scene)
            for rule, applies in ((obstacles.growth, is_growing), (demand.evaluation, is_wasteful))
            if applies
        ]
    if timeline.peak <= fit.room:
        first = [obstacles.fragmentation(scene)]
    elif fit.allowed < fit.memory and timeline.peak <= fit.room_uncapped(fit.context):
        first = [obstacles.cap(scene)]
    else:
        first = []
    state = sum(timeline.roles[role] for role in STATE)
    # A cause that decides the matter by itself outranks any size.
    ranked = [
        (2 * timeline.peak if timeline.peak - fit.projected <= fit.room else fit.projected, obstacles.growth),
        (3 * timeline.peak if timeline.most_state > fit.room else state, model_state),
        (scene.held("activations", "other"), demand.activations),
        (scene.held("inputs"), demand.inputs),
    ][not is_growing :]
    ranked.sort(key=lambda pair: -pair[0])
    findings = [*first, *(rule(scene) for size, rule in ranked if size >= least), *demand.oversized(scene)]
    return list(map(_from_a_bound, findings)) if fit.rests_on_a_bound else findings


def _from_a_bound(finding: Finding) -> Finding:
    warning = "These are the largest sizes that the values could give. The true ones may be far smaller."
    return replace(finding, certainty="suspected", evidence=(warning, *finding.evidence))
