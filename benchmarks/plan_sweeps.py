"""Scores `oomph plan` against whole jobs that others ran on real GPUs, and lists every miss.

    python benchmarks/plan_sweeps.py SWEEPS.jsonl [--python SET=PYTHON]... [--cache FOLDER] [--all] [ID...]

Each set is best planned with the libraries that it ran on, and is by default: see environments.py. The cache keeps each
row's dry run, so that a change to the host's side can be scored in seconds. Empty it after a change to the probe.
"""

import argparse
import hashlib
import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
from environments import python_for
from forking import apart

from oomph.catalog.gpus import find_gpu
from oomph.doctor.plan import report_on
from oomph.model.device import Device
from oomph.model.dry_run import DryRun
from oomph.model.plan import PlanReport
from oomph.model.units import MIB
from oomph.verbs.dry_runs import Options, run_for

JOBS = Path(__file__).resolve().with_name("sweep_jobs.py")
SETS = ("milabench", "fms", "liger")
TOLERANCE, WIDEST_RANGE, ROWS_IN_A_RUN = 0.02, 0.04, 8
# NVML counts the driver's own share of the card, which lies outside the total that PyTorch reports.
DRIVERS_SHARE = {"H100 80GB": 470 * MIB, "L40S 48GB": 480 * MIB}


class Score(NamedTuple):
    row: dict
    report: PlanReport

    @property
    def is_whole_card(self) -> bool:
        return self.row["counter"] == "nvml_used"

    @property
    def measured(self) -> int:
        return self.row["bytes"] - (DRIVERS_SHARE[card_of(self.row).name] if self.is_whole_card else 0)

    @property
    def planned(self) -> int:
        """Nothing, for a job that did not run to its end."""
        peak = None if self.report.plan.error else self.report.peak
        return 0 if peak is None else peak.total_bytes if self.is_whole_card else peak.tensor_bytes

    @property
    def error(self) -> float:
        return self.planned / self.measured - 1

    @property
    def margins(self) -> tuple[float, float]:
        peak = self.report.peak
        return (1 - peak.low_bytes / peak.total_bytes, peak.high_bytes / peak.total_bytes - 1) if peak else (1, 1)

    @property
    def is_in_range(self) -> bool:
        peak = self.report.peak
        return peak is not None and peak.low_bytes <= self.measured <= peak.high_bytes

    @property
    def faults(self) -> list[str]:
        faults = {
            "not planned": not self.planned,
            "error": abs(self.error) > TOLERANCE,
            "outside the range": self.is_whole_card and not self.is_in_range,
            "wide range": self.is_whole_card and max(self.margins) > WIDEST_RANGE,
        }
        return [fault for fault, is_so in faults.items() if is_so]


def part_of(row: dict) -> str:
    """Constants were set, and causes looked for, on the tuning rows."""
    return "scoring" if hashlib.sha256(row["id"].encode()).digest()[0] % 2 else "tuning"


def card_of(row: dict) -> Device:
    return find_gpu(row["gpu"])


def dry_runs(rows: list[dict], pythons: dict[str, str], cache: Path) -> Iterator[tuple[dict, DryRun]]:
    def kind_of(row: dict) -> tuple[str, str]:
        return row["set"], card_of(row).name

    wanted = sorted((row for row in rows if not (cache / row["id"]).exists()), key=kind_of)
    for (name, card), alike in groupby(wanted, kind_of):
        left, python = list(alike), pythons.get(name) or python_for(name)
        options = Options(timeout=3600, stand_ins=("flash_attn",) if name == "fms" else ())
        while batch := left[:ROWS_IN_A_RUN]:
            del left[:ROWS_IN_A_RUN]
            print(*(row["id"] for row in batch), file=sys.stderr, flush=True)
            run = run_for((python, str(JOBS), *map(json.dumps, batch)), (find_gpu(card),), options, lambda text: None)
            for row, own in zip(batch, apart(run), strict=True):
                (cache / row["id"]).write_bytes(msgspec.json.encode(own))
    for row in rows:
        yield row, msgspec.json.decode((cache / row["id"]).read_bytes(), type=DryRun)


def print_totals(scores: list[Score]) -> None:
    print(
        "| Rows | Part | Within 2% | Median error | Worst | In the range | Range within 4% |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for name in (*dict.fromkeys(score.row["set"] for score in scores), "all"):
        for part in ("tuning", "scoring"):
            own = [score for score in scores if name in (score.row["set"], "all") and part_of(score.row) == part]
            if not own:
                continue
            errors = [abs(score.error) for score in own]
            cells = [f"{sum(error <= TOLERANCE for error in errors)} of {len(own)}"]
            cells += [f"{statistics.median(errors):.2%}", f"{max(errors):.1%}", "", ""]
            if all(score.is_whole_card for score in own):
                cells[-2] = str(sum(score.is_in_range for score in own))
                cells[-1] = str(sum(max(score.margins) <= WIDEST_RANGE for score in own))
            print(f"| {name} | {part} | {' | '.join(cells)} |")


def print_rows(scores: list[Score]) -> None:
    print("| Row | Part | Job | Measured, MiB | Planned | Error | Range | Miss |", "|---" * 8 + "|", sep="\n")
    for score in scores:
        row = score.row
        words = (row.get("bench") or row["model"].rpartition("/")[2], row.get("variant") or row.get("provider"))
        job = ", ".join(filter(None, (*words, f"batch {row.get('batch', 1)}", f"{row['n_gpus']} x {row['gpu']}")))
        spread = "-{:.1%} to +{:.1%}".format(*score.margins) if score.is_whole_card else ""
        sizes = f"{score.measured / MIB:,.0f} | {score.planned / MIB:,.0f} | {score.error:+.1%}"
        print(f"| {row['id']} | {part_of(row)} | {job} | {sizes} | {spread} | {', '.join(score.faults)} |")


def print_verdicts(title: str, scores: list[Score]) -> None:
    verdicts = [score.report.verdict for score in scores]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("fits", "cannot-tell", "does-not-fit"))
    print(f"- {title} ({len(scores)}): {counts}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sweeps", type=Path)
    parser.add_argument("ids", nargs="*", metavar="ID", help="of a row or a set, or tuning or scoring for that part")
    parser.add_argument("--python", action="append", default=[], metavar="SET=PYTHON")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--all", action="store_true", help="list every row, and not only the misses")
    options = parser.parse_intermixed_args()
    parts = {"tuning", "scoring"} & set(options.ids) or {"tuning", "scoring"}
    names = set(options.ids) - parts or set(SETS)
    rows = map(json.loads, options.sweeps.read_text().splitlines())
    rows = [row for row in rows if names & {row["id"], row["set"]} and part_of(row) in parts]
    with tempfile.TemporaryDirectory() as scratch:
        cache = options.cache or Path(scratch)
        cache.mkdir(parents=True, exist_ok=True)
        runs = dry_runs(rows, dict(pair.split("=", 1) for pair in options.python), cache)
        scores = [Score(row, report_on(run, (card_of(row),), on_cpu=False)) for row, run in runs]
    finished = [score for score in scores if not score.row.get("oom")]
    failed = [score for score in scores if score.row.get("oom")]
    readings = [score for score in finished if score.row["confidence"] == "high" or score.row["set"] not in SETS]
    print_totals(readings)
    print()
    print_verdicts("Runs that ran out of memory", failed)
    print_verdicts("Runs that finished with 95% of the card or more", [s for s in finished if s.row.get("near_limit")])
    print_verdicts("Other runs that finished", [score for score in finished if not score.row.get("near_limit")])
    print()
    print_rows([score for score in readings if options.all or score.faults])
    return int(any(score.report.verdict == "fits" for score in failed))


if __name__ == "__main__":
    sys.exit(main())
