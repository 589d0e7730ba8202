"""Plans on every version of PyTorch since 2.1, against real runs on the CPU, and prints the table.

    python benchmarks/plan_versions.py [--python VERSION=PYTHON]... [VERSION...]

An interpreter that is not named is set up by environments.py. Each version also runs the tests' scripts that assert how
a GPU behaves. The exit status is 1 if a peak is off by over 2%, or a script fails.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from environments import VERSIONS, python_for
from forking import apart
from gpu_check import SCRIPT, TOLERANCES

from oomph.doctor.plan import report_on
from oomph.verbs.dry_runs import Options, cards_named, run_for

JOBS = ("mlp", "cnn", "lstm", "transformer", "transformer-amp", "recomputed", "softmax", "grouped", "lora")
SCRIPTS = Path(__file__).resolve().parent.parent / "tests" / "plan" / "scripts"
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2", str(SCRIPTS / "parallel.py"))
ON_A_GPU = {
    **{name: (str(SCRIPTS / f"{name}.py"),) for name in ("behaviour", "placement", "by_version")},
    **{kind: (*TORCHRUN, kind) for kind in ("ddp", "fsdp")},
}


def errors_on_the_cpu(python: str, jobs: tuple[str, ...] = JOBS) -> tuple[str, dict[str, float]]:
    """The exact version, and each job's error. That of a job which gets no verdict is -100%."""
    command, cards = (python, SCRIPT, "cpu", *jobs), cards_named(None, "64GiB", on_cpu=True)
    printed = subprocess.run([*command, "--measure"], stdout=subprocess.PIPE, check=True).stdout
    reals, errors = json.loads(printed.splitlines()[-1]), {}
    runs = apart(run_for(command, cards, Options(on_cpu=True), lambda text: None))
    for name, real, run in zip(jobs, reals, runs, strict=True):
        report = report_on(run, cards, on_cpu=True)
        planned = report.peak.tensor_bytes if report.peak and report.verdict == "fits" else 0
        errors[name] = planned / real["tensor_bytes"] - 1
    return reals[0]["torch"], errors


def doubts_on_a_gpu(python: str, name: str) -> tuple[str, ...]:
    cards = cards_named("a100", None, on_cpu=False)
    run = run_for((python, *ON_A_GPU[name]), cards, Options(gpus=2), lambda text: None)
    return report_on(run, cards, on_cpu=False).plan.doubts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("versions", nargs="*", metavar="VERSION", help=f"of {', '.join(VERSIONS)}; by default all")
    parser.add_argument("--python", action="append", default=[], metavar="VERSION=PYTHON")
    options = parser.parse_intermixed_args()
    pythons, all_hold = dict(pair.split("=", 1) for pair in options.python), True
    if unknown := set(options.versions) - {*VERSIONS, *pythons}:
        parser.error(f"{min(unknown)} is not a version that can be set up; name its interpreter with --python")
    print("| PyTorch | CPU jobs within 2% | Worst | Scripts for a GPU that pass |\n|---|---|---|---|")
    for version in options.versions or dict.fromkeys((*VERSIONS, *pythons)):
        python = pythons.get(version) or python_for(version)
        exact, errors = errors_on_the_cpu(python)
        close = sum(abs(error) <= TOLERANCES["tensor_bytes"] for error in errors.values())
        worst = max(errors, key=lambda name: abs(errors[name]))
        failed = {name: doubts[0] for name in ON_A_GPU if (doubts := doubts_on_a_gpu(python, name))}
        passed = f"{len(ON_A_GPU) - len(failed)} of {len(ON_A_GPU)}" + "".join(f"; not {name}" for name in failed)
        print(f"| {exact} | {close} of {len(errors)} | {errors[worst]:+.2%} (`{worst}`) | {passed} |", flush=True)
        for name, doubt in failed.items():
            print(f"{exact}, {name}: {doubt}", file=sys.stderr)
        all_hold &= close == len(errors) and not failed
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
