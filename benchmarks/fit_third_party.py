"""Runs `oomph fit`, with no hint, on scripts that others wrote, and checks each fix as a user would.

    python benchmarks/fit_third_party.py FOLDER [--python PYTHON] [--tf1 PYTHON] [NAME...]

FOLDER has the checkouts that docs/support.md lists, each with its data. Every job runs in a copy. The fix is applied
as printed and planned again. A job for the CPU is also really run, before and after, and its losses are compared.
Times are processor seconds, as multiples of one `plan --no-fix`.
"""

import argparse
import json
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import psutil


class Case(NamedTuple):
    name: str
    checkout: str
    folder: str
    card: str
    arguments: str
    losses: str = ""  # a pattern for those that it prints
    is_tensorflow_1: bool = False


BERT = (
    "run_classifier.py --task_name=MRPC --do_train=true --do_eval=true --data_dir=data --vocab_file=base/vocab.txt "
    "--bert_config_file=base/bert_config.json --max_seq_length=128 --train_batch_size=32 --output_dir=out"
)
CASES = (
    Case("mnist", "examples", "mnist", "--device cpu --memory 128MiB", "main.py --epochs 1", r"[Ll]oss: ([\d.]+)"),
    Case(
        "word_language_model",
        "examples",
        "word_language_model",
        "--device cpu --memory 225MiB",
        "main.py --epochs 1 --log-interval 5",
        r"loss +([\d.]+)",
    ),
    Case("imagenet", "examples", "imagenet", "--gpu rtx4060", "main.py -a resnet50 -j 2 -b 128 images"),
    Case("nanoGPT", "nanoGPT", ".", "--memory 1.5GiB", "train.py config/train_shakespeare_char.py"),
    Case("Pytorch-UNet", "Pytorch-UNet", ".", "--memory 2GiB", "train.py --amp"),
    Case("bert", "bert", ".", "--memory 6GiB --timeout 900", BERT, is_tensorflow_1=True),
)
VARIABLES = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def children_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def ask(verb: str, options: list[str], command: list[str], folder: Path) -> tuple[dict, float, float | None]:
    """The report, the seconds that it took, and those until it first told of a fix."""
    start, first = children_seconds(), None
    with tempfile.NamedTemporaryFile(suffix=".json") as report:
        words = ["oomph", verb, *options, "-o", report.name, "--", *command]
        with subprocess.Popen(words, cwd=folder, env=VARIABLES, stderr=subprocess.PIPE, text=True) as process:
            for line in process.stderr:
                print(f"  {line}", end="", file=sys.stderr)
                if line.startswith("oomph: first fix"):
                    first = sum(psutil.Process(process.pid).cpu_times()[:4])
        return json.loads(Path(report.name).read_text()), children_seconds() - start, first


def losses_of(command: list[str], case: Case, folder: Path) -> list[float]:
    done = subprocess.run(command, cwd=folder, env=VARIABLES, capture_output=True, text=True, check=True)
    return [float(loss) for loss in re.findall(case.losses, done.stdout)]


def compared(before: list[float], after: list[float]) -> str:
    if len(before) != len(after):
        return f"last {before[-1]}, then {after[-1]}"
    return f"{len(before)} within {max(abs(new / old - 1) for old, new in zip(before, after, strict=True)):.2%}"


def row(case: Case, python: str, folder: Path) -> list[str]:
    card, command = shlex.split(case.card), [python, *shlex.split(case.arguments)]
    plan, one_plan, _ = ask("plan", [*card, "--no-fix"], command, folder)
    report, seconds, first = ask("fit", card, command, folder)
    cells = [f"`{case.name}`", f"`{case.card}`", plan["verdict"]]
    if not (fix := report.get("fix")):
        return [*cells, f"MISS: {report['summary']}", "", "", "", f"{seconds / one_plan:.1f}", ""]
    print(fix["summary"], *fix["caveats"], fix["patch"] or "", shlex.join(fix["command"]), sep="\n", file=sys.stderr)
    before = losses_of(command, case, folder) if case.losses else None
    if fix["patch"]:
        subprocess.run(["patch", "-p1"], input=fix["patch"].encode(), cwd=folder, check=True, capture_output=True)
    again = ask("plan", [*card, "--no-fix"], fix["command"], folder)[0]["verdict"]
    losses = compared(before, losses_of(fix["command"], case, folder)) if before else ""
    chosen = next(option["slug"] for option in report["fit"]["options"] if option["summary"] == fix["summary"])
    times = [f"{first / one_plan:.1f}", f"{seconds / one_plan:.1f}"]
    return [*cells, chosen, fix["results"], again, *times, losses]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--tf1")
    given = parser.parse_intermixed_args()
    print("| Script | Card | As it stands | Fix | Results | Planned again | First fix | Whole search | Real losses |")
    print("|---" * 9 + "|")
    for case in CASES:
        python = given.tf1 if case.is_tensorflow_1 else given.python
        if python and (not given.names or case.name in given.names):
            with tempfile.TemporaryDirectory() as scratch:
                copy = shutil.copytree(given.folder / case.checkout, Path(scratch, "job"), symlinks=True)
                print(f"| {' | '.join(row(case, python, copy / case.folder))} |", flush=True)


if __name__ == "__main__":
    main()
