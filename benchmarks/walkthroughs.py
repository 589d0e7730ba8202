"""Follows docs/walkthroughs.md on fresh clones, and prints each answer with the processor time that it took.

    unshare -n python benchmarks/walkthroughs.py CLONES ENVIRONMENT [NAME...] [--write]

CLONES holds each repository as OWNER/NAME, with its submodules. They are copied, and never changed. ENVIRONMENT is the
folder of a Python 3.7 that has what the page says to install. With NAMEs, only the repositories whose OWNER/NAME has
one of them are followed, so that one that installs more can have its own. --write puts the answers in the page.

The page is the script. A section's first link to GitHub names its repository. Each `sh` block runs in the copy, with
$OOMPH as this project's folder, and a `text` block straight after one is its output. Indented commands are not run.
"""

import argparse
import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from scripts.walkthroughs import sections_of, shortened  # noqa: E402

PAGE = ROOT / "docs" / "walkthroughs.md"
REPOSITORY = re.compile(r"https://github\.com/([\w.-]+/[\w.-]+)")
CLOSING_ROWS = re.compile(r"\n\n  (?:Steps|GPUs|RAM) ")  # which vary with the machine and the time
STEP = re.compile(r"(?P<block>```sh\n(?P<commands>.*?)```\n)(?P<answer>\n```text\n.*?```\n)?", re.S)


def followed(section: str, clone: Path, environment: Path) -> str:
    """The section, with the answers that its commands gave."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(clone, Path(scratch).resolve() / clone.name, symlinks=True)
        path = os.pathsep.join([str(environment / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
        variables = {**os.environ, "PATH": path, "OOMPH": str(ROOT), "COLUMNS": "100"}
        return STEP.sub(lambda step: _taken(step, folder, variables), section)


def _taken(step: re.Match[str], folder: Path, variables: dict[str, str]) -> str:
    commands, started, used = step["commands"], time.monotonic(), _processor_seconds()
    print(commands, end="", flush=True)
    shell = ["bash", "-e", "-o", "pipefail", "-c", commands]
    done = subprocess.run(shell, cwd=folder, env=variables, capture_output=True, text=True)
    is_oomphs = commands.startswith("oomph ")  # whose status is its verdict
    if (done.returncode and not is_oomphs) or (step["answer"] and not done.stdout.strip()):
        sys.exit(f"That failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    answer = done.stdout.replace(f"{folder}{os.sep}", "")
    if is_oomphs:
        print(done.stderr + answer, end="")
        answer = shortened(CLOSING_ROWS.split(answer)[0])
    elif step["answer"]:
        print(answer, end="")
    print(
        f"[{_processor_seconds() - used:.0f} processor seconds, {time.monotonic() - started:.0f} in all]\n", flush=True
    )
    return f"{step['block']}\n```text\n{answer}```\n" if step["answer"] else step["block"]


def _processor_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clones", type=Path)
    parser.add_argument("environment", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--write", action="store_true")
    arguments = parser.parse_args()
    for section in sections_of(PAGE)[1:]:
        link = REPOSITORY.search(section)
        if link and any(name in link[1] for name in arguments.names or [""]):
            print(f"# {link[1]}\n")
            answered = followed(section, arguments.clones / link[1], arguments.environment.resolve())
            if arguments.write:
                PAGE.write_text(PAGE.read_text().replace(section, answered))


if __name__ == "__main__":
    main()
