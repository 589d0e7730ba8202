"""Checks `oomph plan` against real runs on this machine's GPU, and writes the table as Markdown.

    python benchmarks/gpu_check.py [-o TABLE.md] [--python PYTHON] [--device cpu] [PART or JOB...]

Use an idle card of 8 GB or more: the real total counts whatever else is on it. A part ends within ten minutes.
The exit status is 1 if a job got no answer, or if a plan is off in either direction: the tensors by over 2%, what is
reserved by over 3%, or the total by more than its range.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from oomph import __version__
from oomph.model.units import MIB

PARTS = {
    "dense": ("mlp", "mlp-fused", "lstm", "recomputed"),
    "convolutions": ("cnn", "cnn-amp", "cnn-amp-last"),
    "transformers": ("transformer", "transformer-amp", "lora-amp"),
    "attention": ("softmax", "softmax-amp", "grouped-amp"),
}
JOBS = tuple(job for jobs in PARTS.values() for job in jobs)
MOST_SECONDS = 70  # for each run and each plan
SCRIPT = str(Path(__file__).resolve().with_name("gpu_jobs.py"))
FIGURES = {"tensor_bytes": "Tensors", "reserved_bytes": "Reserved", "total_bytes": "Total"}
TOLERANCES = {"tensor_bytes": 0.02, "reserved_bytes": 0.03}
# On a GPU, the real peak includes cuDNN's workspace, which tensor_bytes leaves out. Its reserve is only estimated.
NOT_JUDGED = {"cnn": ("tensor_bytes",), "lstm": ("tensor_bytes", "reserved_bytes")}


class Failed(Exception):
    pass


def output_of(command: list[str], statuses: tuple[int, ...]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=MOST_SECONDS)
    except subprocess.TimeoutExpired:
        raise Failed(f"It had not ended after {MOST_SECONDS} seconds.") from None
    except OSError as error:
        raise Failed(f"Cannot run {command[0]}: {error.strerror}.") from None
    if done.returncode not in statuses or not done.stdout.strip():
        raise Failed((done.stderr.strip().splitlines() or [f"It ended with status {done.returncode}."])[-1])
    return done.stdout


def real_run(job: list[str]) -> dict:
    return json.loads(output_of([*job, "--measure"], (0,)).splitlines()[-1])[0]


def prediction(job: list[str], device: str) -> dict:
    target = ["--device", "cpu", "--memory", "64GiB"] if device == "cpu" else []  # no target means this machine's GPU
    plan = [sys.executable, "-m", "oomph", "plan", "--no-fix", *target, "--format", "json", "--", *job]
    report = json.loads(output_of(plan, (0, 1, 3)))
    if report["verdict"] == "cannot-tell" or not report.get("peak"):
        raise Failed(report["summary"])
    return {**report["peak"], **(report["time"] or {})}


def times(real: dict, predicted: dict) -> str:
    """They are shown, and not judged."""
    seconds = (side.get("step_seconds") for side in (real, predicted))
    return " / ".join(f"{each * 1000:,.0f}" if each else "?" for each in seconds)


def compare(name: str, real: dict, predicted: dict) -> tuple[list[str], bool]:
    """The row's cells, and whether the plan holds."""
    is_gpu = "total_bytes" in real
    errors = {key: predicted[key] / real[key] - 1 for key in FIGURES if key in real}
    cells = [f"{real[key] / MIB:,.1f} / {predicted[key] / MIB:,.1f} ({error:+.1%})" for key, error in errors.items()]
    excused = NOT_JUDGED.get(name.partition("-")[0], ()) if is_gpu else ()
    misses = [key for key, most in TOLERANCES.items() if key not in excused and abs(errors.get(key, 0)) > most]
    if is_gpu:
        cells.append(times(real, predicted))
        cells.append(f"{predicted['low_bytes'] / MIB:,.0f} to {predicted['high_bytes'] / MIB:,.0f}")
        if not predicted["low_bytes"] <= real["total_bytes"] <= predicted["high_bytes"]:
            misses.append("total_bytes")
    answer = f"NO: {', '.join(FIGURES[key].lower() for key in misses)}" if misses else "yes"
    return [*cells, answer], not misses


def table(python: str, device: str, names: list[str]) -> tuple[str, bool]:
    headings = ["Job", *(["Tensors"] if device == "cpu" else [*FIGURES.values(), "Step, ms", "Range"]), "Holds"]
    rows, real, all_hold = [headings, ["---"] * len(headings)], None, True
    for name in names:
        print(f"{name}...", file=sys.stderr, flush=True)
        job = [python, SCRIPT, device, name]
        try:
            real = real_run(job)
            cells, holds = compare(name, real, prediction(job, device))
        except Failed as error:
            if real is None:
                raise
            cells, holds = [f"failed: {error}".replace("|", "/"), *[""] * (len(headings) - 3), "NO"], False
        rows.append([name, *cells])
        all_hold &= holds
    title = f"oomph {__version__} and PyTorch {real['torch']} on {real['machine']}. MiB, real / predicted (error)."
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows), ""]), all_hold


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="NAME", help=f"of {', '.join((*PARTS, *JOBS))}; by default all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has PyTorch")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("-o", "--output", type=Path, help="also write the table here")
    options = parser.parse_args()
    if unknown := set(options.jobs) - {*PARTS, *JOBS}:
        parser.error(f"no part or job is called {min(unknown)}; there are {', '.join((*PARTS, *JOBS))}")
    names = [job for name in options.jobs or PARTS for job in PARTS.get(name, (name,))]
    try:
        text, all_hold = table(options.python, options.device, names)
        print(text, end="")
        if options.output:
            options.output.write_text(text, encoding="utf-8")
    except (Failed, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
