"""Plans PyTorch jobs that are written in many idioms, and counts those that get the verdict that they deserve.

python -m benchmarks.plan_idioms
"""

import tempfile
from pathlib import Path

from benchmarks.idioms import FIRST_LINE, healthy, late, reports, trainers
from oomph.model.plan import PlanReport

KINDS = {
    "Runs out late": (late.DO_NOT_FIT | trainers.DO_NOT_FIT, "does-not-fit"),
    "May run out, which cannot be foreseen": (late.MAY_NOT_FIT, "cannot-tell"),
    "Healthy, and checks its own counts": (healthy.FIT | trainers.FIT, "fits"),
}
_IMPORTS = "import lightning; from transformers import Trainer"


def is_right(report: PlanReport, verdict: str) -> bool:
    """A doubt has to name a line of the job's own."""
    line = report.summary.partition(".py:")[2][:2]
    names_its_line = verdict != "cannot-tell" or (line.isdecimal() and int(line) >= FIRST_LINE)
    return report.verdict == verdict and not report.plan.error and names_its_line


def misses(every: int = 1) -> dict[str, str]:
    """What was said of each job that got a wrong answer."""
    chosen = {name: (jobs[name], verdict) for jobs, verdict in KINDS.values() for name in list(jobs)[::every]}
    with tempfile.TemporaryDirectory() as folder:
        found = reports({name: source for name, (source, _) in chosen.items()}, Path(folder), _IMPORTS)
    return {name: report.summary for name, report in found.items() if not is_right(report, chosen[name][1])}


def main() -> None:
    wrong = misses()
    print("| The job | Deserves | Jobs | Right |\n|---|---|---|---|")
    for kind, (jobs, verdict) in KINDS.items():
        print(f"| {kind} | `{verdict}` | {len(jobs)} | {len(jobs.keys() - wrong.keys())} |")
    for name, summary in wrong.items():
        print(f"{name}: {summary}")


if __name__ == "__main__":
    main()
