"""A plan's time: a row or two in the short form, and where it goes in the long."""

from collections.abc import Iterator

from oomph.model.plan import PlanReport
from oomph.model.site import at
from oomph.model.time import CardRow, Time
from oomph.model.units import format_seconds
from oomph.model.words import counted
from oomph.report.sections import Item, Section

_VERDICTS = {"fits": "fits", "cannot-tell": "may fit", "does-not-fit": "does not fit"}


def cards(report: PlanReport) -> Section:
    return Section("pairs", "On each common card (simulated)", tuple(map(_card, report.plan.cards)))


def _card(row: CardRow) -> Item:
    parts = [_VERDICTS[row.verdict]]
    if row.verdict != "does-not-fit" and row.step_seconds:
        parts.append(f"{format_seconds(row.step_seconds)} a step")
        parts += [f"{format_seconds(row.total_seconds)} in all"] if row.total_seconds else []
    return Item(", ".join(parts), row.name)


def in_brief(report: PlanReport) -> Iterator[Item]:
    """A job that does not fit takes no time worth knowing."""
    time, device = report.time, report.plan.device
    if time is None or device is None or report.verdict == "does-not-fit":
        return
    spread = f"{format_seconds(time.low_seconds)} to {format_seconds(time.high_seconds)}"
    text = f"{format_seconds(time.step_seconds)} a step on {device.name} ({spread})"
    if time.total_seconds:
        text += f", and {format_seconds(time.total_seconds)} for {counted(report.plan.steps, 'step')}"
    text += f", which costs {time.price:,.2f} at your rate" if time.price is not None else ""
    yield Item(f"{text} (simulated)", "Time")
    if wait := time.wait:
        workers = f"with {counted(wait.workers, 'worker')}" if wait.workers else "with no workers"
        yield Item(
            f"The job will wait for its input{at(wait.site)}. On this machine, loading a step's data {workers} takes "
            f"at least {format_seconds(wait.step_seconds)} (measured). More num_workers share that out.",
            "Input",
        )


def in_full(report: PlanReport) -> Iterator[Section]:
    time = report.time
    if time is None or report.verdict == "does-not-fit":
        why = report.plan.untimed
        yield Section("prose", "Time", (Item(f"Cannot tell, because {why}."),) if why else ())
        return
    doubts = (Item(f"The range is wider, since {doubt}.", "Range") for doubt in time.doubts)
    yield Section("pairs", "Time", (*in_brief(report), *doubts))
    yield Section("shares", "Where a step's time goes (simulated)", tuple(_shares(time)))


def _shares(time: Time) -> Iterator[Item]:
    for kind, seconds in time.by_kind.items():
        yield Item(format_seconds(seconds), kind[0].upper() + kind[1:], share=seconds / time.step_seconds)
