"""Scores `oomph plan --device cpu` against real runs.

    python benchmarks/plan_scenarios.py FOLDER TOOLS [NAME...] [--tf1 PYTHON]

FOLDER has the scripts, and a torch.json and a tensorflow.json that list cases with `script`, `args` and `envs`. A case
with no `cpu_peak_bytes` is really run, under TOOLS/true_peak_*.py, which prints the peak on its last line.
"""

import json
import os
import subprocess
import sys
import time

from cases import jobs, listed, options, true_peak

ONE_THREAD = {"TF_NUM_INTEROP_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "2", "TF_ENABLE_ONEDNN_OPTS": "0"}


def planned(job: list[str], *flags: str) -> tuple[dict, float]:
    start = time.monotonic()
    command = [sys.executable, "-m", "oomph", "plan", "--no-fix", "--format", "json", *flags, "--", *job]
    done = subprocess.run(command, capture_output=True, env={**os.environ, **ONE_THREAD})
    return json.loads(done.stdout), time.monotonic() - start


def main() -> None:
    given = options(__doc__, "folder", "tools")
    print("| Script | Framework | Real peak, bytes | Planned | Error | Seconds |\n|---|---|---|---|---|---|")
    for case in listed(given, "torch.json", "tensorflow.json"):
        is_for_plan = "plan" in case.get("for", ["plan"]) or "cpu_peak_bytes" in case
        for environment, job in jobs(given, case) if is_for_plan else ():
            report, seconds = planned(job, "--device", "cpu", "--memory", "1TiB")
            known = case.get("cpu_peak_bytes")
            truth = known[environment] if known else true_peak(job, environment, given.tools)
            assert truth, f"{case['script']} failed when it was really run"
            found = (report["peak"] or {}).get("tensor_bytes", 0)
            shown = [part for part in case["args"] if part in ("--amp", "--eager") or "for" not in case]
            label = " ".join([case["script"], *shown])
            remark = "" if report["verdict"] == "fits" else f" {report['summary']}"
            figures = f"{truth:,} | {found:,} | {found / truth - 1:+.2%} | {seconds:.0f}"
            print(f"| `{label}` | {report['plan']['framework']} | {figures} |{remark}", flush=True)


if __name__ == "__main__":
    main()
