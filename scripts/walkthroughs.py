"""Reruns the commands in the README and docs/examples.md, and rewrites the answers that they show.

Run it with the interpreter that scripts/test.py sets up. tests/test_walkthroughs.py fails when they are out of date.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = (ROOT / "README.md", ROOT / "docs" / "examples.md")
STEP = re.compile(r"(?P<lead>```sh\n(?P<command>[^`]*)```\n\n```text\n)(?P<answer>.*?)(?=```\n)", re.S)
# What is shown is the verdict, the cause and the fix. Most of the rest depends on the machine.
_LEFT_OUT = ("What will", "To settle", "In short", "Over time", "The run", "Notes", "Terms", "  Layout", "  Note")


def sections_of(page: Path) -> list[str]:
    """The commands of one section share a folder."""
    return re.split(r"(?m)^(?=## )", page.read_text())


def with_real_answers(section: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(ROOT / "examples", Path(scratch).resolve() / "examples")
        return STEP.sub(lambda step: step["lead"] + _answer(step["command"], folder), section)


def _answer(command: str, folder: Path) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "COLUMNS": "100"}
    done = subprocess.run(command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    report = done.stderr if "oomph run" in command else done.stdout
    report = re.sub(r"(?m)^oomph: .*\n", "", report).replace(f"{folder}{os.sep}", "")
    if not report.strip():
        sys.exit(f"No answer came from {command}{done.stderr}")
    return shortened(report)


def shortened(report: str) -> str:
    return "\n\n".join(part for part in report.strip("\n").split("\n\n") if not part.startswith(_LEFT_OUT)) + "\n"


if __name__ == "__main__":
    for page in PAGES:
        page.write_text("".join(map(with_real_answers, sections_of(page))))
