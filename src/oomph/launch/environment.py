"""The variables that bring the probe into every Python process of a job."""

import os
from contextlib import suppress
from pathlib import Path

BOOT = str(Path(__file__).resolve().parent.parent / "probe" / "boot")


def with_probe(settings: dict[str, str]) -> dict[str, str]:
    """OOMPH_APPLY is passed on, so that a plan can try a remedy."""
    inherited = {name: v for name, v in os.environ.items() if not name.startswith("OOMPH_") or name == "OOMPH_APPLY"}
    path = os.pathsep.join(filter(None, (BOOT, os.environ.get("PYTHONPATH"))))
    return {**inherited, **settings, "PYTHONPATH": path}


def as_typed(command: tuple[str, ...]) -> tuple[str, ...]:
    """A bare script means the `python` on PATH, but `./train.py` names its own interpreter."""
    script = command[0]
    if not script.endswith((".py", ".ipynb")) or not os.path.isfile(script):
        return command
    with suppress(OSError), open(script, "rb") as file:
        if os.name == "posix" and os.sep in script and os.access(script, os.X_OK) and file.read(2) == b"#!":
            return command
    return ("python", *command)
