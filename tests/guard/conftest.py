import json
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from textwrap import dedent

import pytest

from tests.guard import machines

SCRIPTS = Path(__file__).parent / "scripts"
BOUNDARY = {"linux": "namespaces", "no-listener": "namespaces", "container": "filter", "bare": "python"}


def state_of(folder):
    """Everything about a tree that a dry run must leave alone."""
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode,
            path.lstat().st_mtime_ns,
            os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes(),
        )
        for path in (folder, *folder.rglob("*"))
    }


class Job:
    """A project folder, and commands that run in it under the guard."""

    def __init__(self, root, machine, user):
        self.root, self.folder, self.machine, self.user = root, root / "project", machine, user
        self.folder.mkdir()

    def has(self, *names, **contents):
        for name, text in {**{name: f"real {name}" for name in names}, **contents}.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(dedent(text))

    def owns(self, *paths):
        for path in paths if self.user == "ordinary" and not os.geteuid() else ():
            if not path.lstat().st_gid:
                os.lchown(path, machines.ORDINARY, machines.ORDINARY)

    def start(self, *command, env=None, **options):
        self.owns(self.root, *self.root.rglob("*"))
        variables = {**os.environ, "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin", **(env or {})}
        as_there = [sys.executable, machines.__file__, self.machine, self.user, sys.executable, *map(str, command)]
        return subprocess.Popen(as_there, cwd=self.folder, env=variables, text=True, **options)

    def _unharmed(self, *command, env=None):
        before = state_of(self.folder)
        with self.start(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, self.said = process.communicate(timeout=240)
        assert state_of(self.folder) == before
        self.status = process.returncode
        return output

    def run(self, *command, allow_write=(), allow_network=False, env=None, status=0):
        """Returns what it printed. Fails unless the project is left as it was."""
        self.scratch = Path(tempfile.mkdtemp(dir=self.root), "s")
        settings = json.dumps([list(map(str, allow_write)), allow_network, env or {}])
        output = self._unharmed(SCRIPTS / "guarded.py", self.scratch, settings, *command)
        assert output, self.said
        ended, printed, boundary, self.notes = json.loads(output)
        assert (ended, boundary) == (status, BOUNDARY[self.machine]), printed
        return printed

    def python(self, code, **options):
        return self.run(sys.executable, "-c", dedent(code), **options)

    def shell(self, script, **options):
        return self.run("bash", "-ec", dedent(script), **options)

    def plan(self, *arguments, env=None):
        output = self._unharmed(
            "-m", "oomph", "plan", "--no-fix", "--gpu", "t4", "--format", "json", *arguments, env=env
        )
        return json.loads(output or "null")


@cache
def has_namespaces(user):
    trial = [sys.executable, machines.__file__, "linux", user, shutil.which("unshare") or "/bin/false"]
    kinds = "-mnpf" if user == "root" else "-Urmnpf"
    return not subprocess.run([*trial, kinds, "--mount-proc", "true"], cwd="/", capture_output=True).returncode


def job_on(machine, user):
    if sys.platform != "linux" or (user == "root" and os.geteuid()):
        pytest.skip("this needs Linux, and root for root's cases")
    if (BOUNDARY[machine] == "namespaces" or (user == "ordinary" and not os.geteuid())) and not has_namespaces(user):
        pytest.skip("this machine allows no namespaces")
    # Not pytest's own folder, which no other user can enter.
    with tempfile.TemporaryDirectory(prefix="guard-") as root:
        yield Job(Path(root).resolve(), machine, user)


def fixture_on(*kinds, users=("root", "ordinary")):
    @pytest.fixture(params=[(machine, user) for machine in kinds for user in users], ids="-".join)
    def fixture(request):
        yield from job_on(*request.param)

    return fixture


# Every machine; those where the kernel holds the job; and those where the warden also hears what it tries.
any_job = fixture_on("linux", "container", "no-listener", "bare")
held_job = fixture_on("linux", "container", "no-listener")
job = fixture_on("linux", "container")
# For what is slow, one of each boundary.
each_boundary = fixture_on("linux", "container", "bare", users=["ordinary"])
heard_job = fixture_on("linux", "container", users=["ordinary"])
linux_job = fixture_on("linux", users=["ordinary"])
unheard_job = fixture_on("no-listener", users=["ordinary"])
bare_job = fixture_on("bare", users=["ordinary"])
