"""Holds `oomph plan --device cpu` to real runs, on jobs whose memory changes on a random schedule.

    python -m benchmarks.plan_schedules [--jobs 300] [--first 0]

Each job is judged twice: against 97% of its real peak, where "fits" is false, and against 125%, where it is right.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.random_jobs import job
from oomph.doctor.plan import report_on
from oomph.launch.dry_run import Options, dry_run
from oomph.model.device import Device
from oomph.model.dry_run import DryRun

# Importing PyTorch takes longer than a job does, so each job is forked from one process that has done so.
_PLAN_EACH = """
import gc, os, runpy, sys, torch
gc.freeze()
for script in sys.argv[1:]:
    if not os.fork():
        runpy.run_path(script, run_name="__main__")
        sys.exit()
    os.wait()
"""
_RUN_EACH = """
import contextlib, io, itertools, os, runpy, sys, torch, torch._dynamo
torch.set_num_threads(1)
for script in sys.argv[1:]:
    if not os.fork():
        with torch.autograd.profiler.profile(profile_memory=True) as profile, contextlib.redirect_stdout(io.StringIO()):
            kept = runpy.run_path(script, run_name="__main__")
        events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
        events.sort(key=lambda event: event.start_ns())
        print(max(itertools.accumulate(event.nbytes() for event in events)), flush=True)
        os._exit(0)
    assert not os.wait()[1], script
"""
_TOO_SMALL, _AMPLE, _AT_ONCE = 0.97, 1.25, 50


class Result(NamedTuple):
    seed: int
    real: int
    planned: int
    when_too_small: str
    when_ample: str
    steps_run: int
    steps: int
    doubts: tuple[str, ...]


def dry_runs(scripts: list[str], on_cpu: bool = True, imports: str = "") -> list[DryRun]:
    card = Device("this machine", 1 << 40, (8, 0))
    command = (sys.executable, "-c", imports + _PLAN_EACH, *scripts)
    run = dry_run(command, card, Options(on_cpu=on_cpu, timeout=3600), lambda news: None)
    return [
        msgspec.structs.replace(
            run, records=tuple(r for r in run.records if any(o.site and o.site.file == script for o in r.origins))
        )
        for script in scripts
    ]


def real_peaks(scripts: list[str]) -> list[int]:
    done = subprocess.run([sys.executable, "-c", _RUN_EACH, *scripts], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return [int(line) for line in done.stdout.split()]


def results(seeds: Iterable[int]) -> Iterator[Result]:
    seeds = list(seeds)
    for start in range(0, len(seeds), _AT_ONCE):
        with tempfile.TemporaryDirectory() as folder:
            scripts = {seed: Path(folder, f"job_{seed}.py") for seed in seeds[start : start + _AT_ONCE]}
            for seed, script in scripts.items():
                script.write_text(job(seed))
            names = [str(script) for script in scripts.values()]
            for seed, real, run in zip(scripts, real_peaks(names), dry_runs(names), strict=True):
                small, ample = (report_on(run, (Device("", int(real * n)),), True) for n in (_TOO_SMALL, _AMPLE))
                peak, plan = ample.peak.tensor_bytes if ample.peak else 0, ample.plan
                yield Result(seed, real, peak, small.verdict, ample.verdict, plan.steps_run, plan.steps, plan.doubts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=300)
    parser.add_argument("--first", type=int, default=0, help="the first job's seed")
    given = parser.parse_args()
    counts = Counter[str]()
    for result in results(range(given.first, given.first + given.jobs)):
        outcomes = {
            'false "fits"': result.when_too_small == "fits",
            "cannot tell": result.when_ample == "cannot-tell",
            'false "does not fit"': result.when_ample == "does-not-fit",
            "more than 3% out": abs(result.planned / result.real - 1) > 1 - _TOO_SMALL,
        }
        counts.update({**outcomes, "jobs": 1, "steps run": result.steps_run, "steps": result.steps})
        if any(outcomes.values()):
            print(json.dumps(result._asdict()), file=sys.stderr, flush=True)
    print("| " + " | ".join(counts) + " |\n" + "|---" * len(counts) + "|")
    print("| " + " | ".join(f"{int(count):,}" for count in counts.values()) + " |")


if __name__ == "__main__":
    main()
