"""Dry-runs, patches and really runs many small scripts, at the cost of importing PyTorch once for each."""

import json
import subprocess
import sys
from pathlib import Path

from oomph.model.edit import Edit
from oomph.model.job import Job
from oomph.sources.dry_run.job import job_of
from oomph.verbs.dry_runs import Options, cards_named, run_for

EACH_IN_A_FORK = """\
import os, runpy, sys, traceback
import torch
import torch._dynamo
{imports}
for path in sys.argv[1:]:
    if not os.fork():
        try:
            runpy.run_path(path, run_name="__main__")
        except BaseException:
            traceback.print_exc()
        os._exit(0)
    os.wait()
"""
REALLY = """\
import json, runpy, sys, traceback
import torch
torch.set_num_threads(1)
results = {}
for path in sys.argv[1:]:
    try:
        names = runpy.run_path(path, run_name="__main__")
        weights = torch.cat([weight.detach().flatten() for weight in names["model"].parameters()])
        results[path] = {"logged": [float(value) for value in names["logged"]], "weights": weights.tolist()}
    except Exception:
        results[path] = {"error": traceback.format_exc()}
json.dump(results, open("results.json", "w"))
"""


def jobs_of(folder: Path, scripts: dict[str, str], gpu: str | None = None, imports: str = "") -> dict[str, Job]:
    """Each script's, from one dry run. With no GPU named, the CPU stands for it."""
    (folder / "each.py").write_text(EACH_IN_A_FORK.format(imports=imports))
    for name, source in scripts.items():
        (folder / f"{name}.py").write_bytes(source.encode())
    paths = [str(folder / f"{name}.py") for name in scripts]
    cards = cards_named(gpu, None if gpu else "8GiB", gpu is None)
    run = run_for((sys.executable, str(folder / "each.py"), *paths), cards, Options(on_cpu=gpu is None), print)
    assert "Traceback" not in run.output, run.output
    jobs = [job_of(run, record, cards[0]) for record in run.records if record.usage.invocations]
    return {Path(job.invocations[0].site.file).stem: job for job in jobs}


def patched(edit: Edit) -> str:
    (text,) = edit.texts.values()
    return text.contents


def really_run(folder: Path, scripts: dict[str, str]) -> dict[str, dict]:
    """What each script logged, and its weights at the end."""
    for name, source in scripts.items():
        (folder / f"{name}.py").write_bytes(source.encode())
    command = [sys.executable, "-c", REALLY, *(f"{name}.py" for name in scripts)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {path[:-3]: result for path, result in json.loads((folder / "results.json").read_text()).items()}
