"""A cell's out-of-memory error: its cause, what is alive, and freeing what only its traceback holds."""

import gc
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec.structs import asdict, replace

from oomph.api import Watch
from oomph.kernel.errors import chain_of, last_error
from oomph.kernel.history import History
from oomph.model.cell import CellReport, Held
from oomph.model.report import Finding, NextStep, Report
from oomph.model.site import Site
from oomph.model.units import format_bytes
from oomph.probe.core.census import Census, Holding
from oomph.probe.core.roots import Variable, locals_of
from oomph.verbs.cells import with_parts_replaced

_MOST_VARIABLES, _LEAST_SHARE = 8, 0.01
_SEARCHED = ("activations", "logits", "model-state", "capacity", "oversized-tensor", "fragmentation", "input-transfer")
_FIT = NextStep("%oomph fit", "in a cell, to find the smallest change that fits, with no GPU")


def report_on(error: BaseException, shell: Any, history: History) -> CellReport:
    with Watch(None, quiet=True) as watching:
        watching.note(error)
    assert watching.report and watching.report.failure
    report = _named_by_cell(watching.report, history)
    with_traceback = _census(_roots(shell, error), watching)
    on_device = watching.report.failure.kind == "device-oom" and any(_sizes(with_traceback, on_device=True).values())
    sizes = _sizes(_census(_variables(shell), watching), on_device)
    total = sum(_sizes(with_traceback, on_device).values())
    largest = [name for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] > _LEAST_SHARE * total]
    variables = tuple(Held(name, sizes[name], history.last_assignment(name)) for name in largest[:_MOST_VARIABLES])
    sites = history.sites_in(error)
    innermost = sites[-1] if sites else None
    findings = tuple(
        _with_a_step_for_a_cell(replace(found, site=innermost if found.site is None or found.site.cell else found.site))
        for found in report.findings
    )
    fields = asdict(replace(report, command="cell", findings=findings, peak=None, run=None, notes=(), histories=()))
    return CellReport(
        **fields, variables=variables, traceback_bytes=max(total - sum(sizes.values()), 0), is_on_device=on_device
    )


def free(shell: Any) -> str:
    """Returns what it did, in words. No variable of the user's is touched."""
    error = last_error()
    if error is None:
        return "No traceback is being kept, so there is nothing to free."
    with Watch(None, quiet=True) as watching:
        counts = [_census(roots, watching) for roots in (_roots(shell, error), _variables(shell))]
    with_it, without_it = (sum(_sizes(count, on_device=False).values()) for count in counts)
    for link in list(chain_of(error)):
        _empty_the_frames(link)
    for name in ("last_value", "last_traceback", "last_type", "last_exc"):
        vars(sys).pop(name, None)
    shell.InteractiveTB.tb = None
    gc.collect()
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    held = format_bytes(max(with_it - without_it, 0))
    return f"Freed the traceback, which alone held {held} (measured). Your variables are kept."


def _empty_the_frames(error: BaseException) -> None:
    """IPython and its formatters keep the traceback in several places, so dropping those references is not enough."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        with suppress(RuntimeError):  # it is still running
            frame.clear()
            len(frame.f_locals)  # before Python 3.13, only a reading empties the copy that an earlier one left
    error.__traceback__ = None


def _variables(shell: Any) -> Iterator[tuple[Variable, Any]]:
    """What several hold counts for the first. So models come first, and IPython's names for the cells' values last."""
    space = dict(shell.user_ns)
    for name, value in sorted(space.items(), key=lambda pair: _turn_of(type(pair[1]))):
        if not re.fullmatch(r"_+\d*|__\w+|_i+\d*|_[iod]h|In|Out", str(name)):
            yield Variable(str(name), ""), value
    for count, value in dict(space.get("_oh") or {}).items():
        yield Variable(f"Out[{count}]", ""), value


def _turn_of(kind: type) -> int:
    names = {base.__name__ for base in kind.__mro__}
    return 0 if names & {"Module", "Layer"} else 1 if "Optimizer" in names else 2


def _roots(shell: Any, error: BaseException) -> Iterator[tuple[Variable, Any]]:
    yield from _variables(shell)
    for link in chain_of(error):
        for frame, _ in traceback.walk_tb(link.__traceback__):
            if frame.f_locals is not frame.f_globals:
                yield from ((Variable("", "", "the traceback"), value) for value in locals_of(frame).values())


def _census(roots: Iterator[tuple[Variable, Any]], watching: Watch) -> dict[str, Holding]:
    return Census(watching.measurers, thorough=True, in_turn=True).take(roots)


def _sizes(holdings: dict[str, Holding], on_device: bool) -> dict[str, int]:
    return {name: int(held.device_bytes if on_device else sum(held.bytes.values())) for name, held in holdings.items()}


def _named_by_cell(report: Report, history: History) -> Report:
    files = history.files()
    mention = re.compile(rf"({'|'.join(map(re.escape, files))}):(\d+)")

    def renamed(part: object) -> object:
        if isinstance(part, Site) and part.file in files:
            return history.site(files[part.file], part.line)
        if isinstance(part, str):
            return mention.sub(lambda found: str(history.site(files[found[1]], int(found[2]))), part)
        return None

    return with_parts_replaced(report, renamed)


def _with_a_step_for_a_cell(finding: Finding) -> Finding:
    """There is no command to put after `oomph fit` or `oomph run`."""
    if finding.slug in _SEARCHED:
        return replace(finding, next_step=_FIT)
    return replace(finding, next_step=None) if finding.next_step and "oomph" in finding.next_step.command else finding
