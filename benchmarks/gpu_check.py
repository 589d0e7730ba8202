"""Checks `oomph plan` against real runs on this machine's GPU, and writes the table as Markdown.

    python benchmarks/gpu_check.py [-o TABLE.md] [--python PYTHON] [--device cpu] [JOB...]

Use an idle card: the real total counts whatever else is on it. The jobs need under 2 GiB.
The exit status is 1 if a real run took more than the top of the predicted range, or a job got no answer.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from oomph import __version__
from oomph.model.units import MIB

JOBS = ("mlp", "mlp-fused", "cnn", "cnn-amp", "lstm", "transformer", "transformer-amp", "recomputed")
SCRIPT = str(Path(__file__).resolve().with_name("gpu_jobs.py"))
FIGURES = {"tensor_bytes": "Tensors", "reserved_bytes": "Reserved", "total_bytes": "Total"}
CPU_TOLERANCE = 0.02


class Failed(Exception):
    pass


def output_of(command: list[str], statuses: tuple[int, ...]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise Failed(f"Cannot run {command[0]}: {error.strerror}.") from None
    if done.returncode not in statuses or not done.stdout.strip():
        raise Failed((done.stderr.strip().splitlines() or [f"It ended with status {done.returncode}."])[-1])
    return done.stdout


def real_run(job: list[str]) -> dict:
    return json.loads(output_of([*job, "--measure"], (0,)).splitlines()[-1])


def prediction(job: list[str], device: str) -> dict:
    target = ["--device", "cpu", "--memory", "64GiB"] if device == "cpu" else []  # no target means this machine's GPU
    plan = [sys.executable, "-m", "oomph", "plan", "--no-fix", *target, "--format", "json", "--", *job]
    report = json.loads(output_of(plan, (0, 1, 3)))
    if report["verdict"] == "cannot-tell" or not report.get("peak"):
        raise Failed(report["summary"])
    return report["peak"]


def compare(real: dict, predicted: dict) -> tuple[list[str], bool]:
    """The row's cells, and whether a user who trusted the prediction would have been safe."""
    cells = [
        f"{real[key] / MIB:,.1f} / {predicted[key] / MIB:,.1f} ({predicted[key] / real[key] - 1:+.1%})"
        for key in FIGURES
        if key in real
    ]
    if "total_bytes" in real:
        is_safe = real["total_bytes"] <= predicted["high_bytes"]
        cells.append(f"{predicted['low_bytes'] / MIB:,.0f} to {predicted['high_bytes'] / MIB:,.0f}")
    else:
        is_safe = real["tensor_bytes"] <= predicted["tensor_bytes"] * (1 + CPU_TOLERANCE)
    return [*cells, "yes" if is_safe else "NO"], is_safe


def table(python: str, device: str, names: list[str]) -> tuple[str, bool]:
    headings = ["Job", *(["Tensors"] if device == "cpu" else [*FIGURES.values(), "Range"]), "Safe"]
    rows, real, all_safe = [headings, ["---"] * len(headings)], None, True
    for name in names:
        print(f"{name}...", file=sys.stderr, flush=True)
        job = [python, SCRIPT, name, device]
        try:
            real = real_run(job)
            cells, is_safe = compare(real, prediction(job, device))
        except Failed as error:
            if real is None:
                raise
            cells, is_safe = [f"failed: {error}".replace("|", "/"), *[""] * (len(headings) - 3), "NO"], False
        rows.append([name, *cells])
        all_safe &= is_safe
    title = f"oomph {__version__} and PyTorch {real['torch']} on {real['machine']}. MiB, real / predicted (error)."
    return "\n".join([title, "", *(f"| {' | '.join(row)} |" for row in rows), ""]), all_safe


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}; by default all")
    parser.add_argument("--python", default=sys.executable, help="the interpreter that has PyTorch")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("-o", "--output", type=Path, help="also write the table here")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(JOBS):
        parser.error(f"no job is called {min(unknown)}; there are {', '.join(JOBS)}")
    try:
        text, all_safe = table(options.python, options.device, options.jobs or list(JOBS))
        print(text, end="")
        if options.output:
            options.output.write_text(text, encoding="utf-8")
    except (Failed, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    return 0 if all_safe else 1


if __name__ == "__main__":
    sys.exit(main())
