"""Scores `oomph plan` against memory that others measured on real GPUs, and prints the table.

    python benchmarks/plan_published.py MEASURED.jsonl [--python PYTHON] [ID...]

PYTHON runs the jobs. It needs torchvision, Transformers and Accelerate for some of them.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

JOBS = Path(__file__).resolve().with_name("published_jobs.py")
# nvml-growth starts from a first sample that may or may not include the context, so it is held to what is reserved.
FIGURES = {
    "max_memory_allocated": "tensor_bytes",
    "max_memory_reserved": "reserved_bytes",
    "nvidia-smi": "total_bytes",
    "nvml-growth": "reserved_bytes",
}
CARDS = {"A100-SXM4-80": "a100 80gb", "T4": "t4", "3060": "rtx 3060 12gb", "V100": "v100 16gb"}


def planned(row: dict, python: str) -> dict:
    card = next((name for part, name in CARDS.items() if part in (row.get("gpu") or "")), "a100 40gb")
    # Before PyTorch 2, cuBLAS's workspace was not taken from the allocator.
    environment = {**os.environ, **({"CUBLAS_WORKSPACE_CONFIG": ":0:0"} if "torch 1." in row["framework"] else {})}
    if "2022" in row["framework"]:  # before CUDA could load kernels lazily
        environment["CUDA_MODULE_LOADING"] = "EAGER"
    oomph = [sys.executable, "-m", "oomph", "plan", "--no-fix", "--format", "json", "--gpu", card, "--"]
    done = subprocess.run([*oomph, python, str(JOBS), json.dumps(row)], capture_output=True, env=environment)
    return json.loads(done.stdout)


def groups_of(row: dict) -> list[str]:
    if row["metric"] == "max_memory_allocated" and row["confidence"] == "high":
        return ["High-confidence `max_memory_allocated` rows"]
    return [*["The others, without the low-confidence rows"] * (row["confidence"] != "low"), "All the others"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measured", type=Path)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("ids", nargs="*")
    options = parser.parse_intermixed_args()
    errors: dict[str, list[float]] = {}
    print("| Job | Reading | Confidence | Measured, MiB | Planned | Error | High end |\n|---|---|---|---|---|---|---|")
    for row in map(json.loads, options.measured.read_text().splitlines()):
        if options.ids and not row["id"].startswith(tuple(options.ids)):
            continue
        report = planned(row, options.python)
        if report["plan"]["error"] or not report["peak"]:
            # Going on without the row would flatter the medians.
            sys.exit(f"{row['id']} was not planned: {' '.join(report['plan']['doubts'])}")
        found, high = report["peak"][FIGURES[row["metric"]]], report["peak"]["high_bytes"]
        error = found / row["bytes"] - 1
        for group in groups_of(row):
            errors.setdefault(group, []).append(abs(error))
        sizes = f"{row['bytes'] / 2**20:,.0f} | {found / 2**20:,.0f} | {error:+.2%} | {high / 2**20:,.0f}"
        over = " **exceeded**" * (row["bytes"] > high)
        print(f"| {row['id']} | `{row['metric']}` | {row['confidence']} | {sizes}{over} |", flush=True)
    print()
    for group, found in errors.items():
        print(f"- {group} ({len(found)}): median error {statistics.median(found):.2%}, worst {max(found):.2%}.")


if __name__ == "__main__":
    main()
