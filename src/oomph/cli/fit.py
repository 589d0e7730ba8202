"""The command line of `oomph fit`."""

from typing import TYPE_CHECKING, Any

import click

from oomph.cli.output import show_notice
from oomph.cli.plan import answer, dry_run_options
from oomph.model.report import Report

if TYPE_CHECKING:
    from oomph.verbs.dry_runs import Request

_EXAMPLES = """\b
Examples:
  oomph fit --gpu t4 -- python train.py --batch-size 64
  oomph fit --memory 8GiB --vary=--image-size -- python train.py
"""


@click.command(
    epilog=_EXAMPLES,
    short_help="Find the change that makes a job fit a GPU.",
    context_settings={"allow_interspersed_args": False},
)
@click.option("--vary", multiple=True, metavar="FLAG", help="Change only this flag or setting. It can be repeated.")
@click.option("--same-results", is_flag=True, help="Offer only changes that keep the results, up to rounding.")
@click.option("--write", is_flag=True, help="Apply the fix's patch to your files.")
@click.option(
    "--time-limit", type=click.FloatRange(min=1), metavar="SECONDS", help="Then stop, and report the best so far."
)
@dry_run_options
def fit(**given: Any) -> None:
    """Find the change that makes a job fit a GPU, without the GPU.

    COMMAND is planned as by oomph plan, and then again with the least harmful change that should be enough.
    The fix is a patch, a command or both, tried exactly as shown. Only --write changes a file. Ctrl-C
    reports the best so far.
    """
    from oomph.verbs import fit as verb

    results: list[verb.Result] = []

    def search(request: "Request") -> Report:
        results.append(
            verb.fit(request, verb.Limits(given["vary"], given["same_results"], given["time_limit"]), show_notice)
        )
        return results[0].report

    def finish() -> None:
        result = results[0]
        if result.interruption:
            raise result.interruption
        if given["write"]:
            from oomph.verbs.write import write

            names = write(result.edit) if result.edit else []
            show_notice(f"changed {', '.join(names)}" if names else "there is no patch, so no file was changed")

    answer(given, search, finish)
