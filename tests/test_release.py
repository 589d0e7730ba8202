"""oomph as a stranger gets it: installed outside the checkout, with no framework, for a job in another environment."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT, python_for

JOB = """
import argparse, numpy as np, tensorflow as tf
parser = argparse.ArgumentParser()
parser.add_argument("--batch-size", type=int, default=4096)
rows = np.ones((parser.parse_args().batch_size, 16), "float32")
x = tf.placeholder(tf.float32, [None, 16])
train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.layers.dense(tf.layers.dense(x, 1024, tf.nn.relu), 1)))
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for step in range(5):
        sess.run(train, {x: rows})
"""
FRAMEWORKS = {"torch", "tensorflow", "keras", "jax"}


def call(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
    )


def succeed(*command, cwd=None):
    done = call(*command, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return done.stdout


def repository(folder):
    """Of the files as they are now, so that what is tested is what would be committed."""
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=oomph", "-c", "user.email=oomph@example.invalid")
    for action in (("init", "-q"), ("add", "."), ("commit", "-qm", "Release")):
        succeed(*git, *action, cwd=folder)
    return folder


def installed_files(environment):
    (packages,) = environment.glob("lib/*/site-packages")
    files = (path for path in packages.glob("oomph/**/*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(packages).as_posix() for path in files}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_oomph_serves_another_environment(source, tmp_path):
    job = ("--", python_for("tf1"), "train.py")
    checkout, environment = repository(tmp_path / "checkout"), tmp_path / "environment"
    wanted = f"git+{checkout.as_uri()}"
    if source == "wheel":
        succeed(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", tmp_path, checkout)
        wanted = next(tmp_path.glob("oomph-*.whl"))
    succeed(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = (sys.executable, "-m", "pip", "--python", environment / "bin" / "python")
    succeed(*pip, "install", "-q", "--no-compile", wanted)
    released = succeed("git", "ls-files", cwd=checkout / "src").splitlines()
    shutil.rmtree(checkout)
    assert not FRAMEWORKS & {
        package["name"].lower() for package in json.loads(succeed(*pip, "list", "--format", "json"))
    }

    def oomph(verb, *arguments):
        call(environment / "bin" / "oomph", verb, "--format", "json", "-o", f"{verb}.json", *arguments, cwd=tmp_path)
        return json.loads((tmp_path / f"{verb}.json").read_text())

    (tmp_path / "train.py").write_text(JOB)
    budget = ("--device", "cpu", "--memory", "20MiB")
    assert oomph("explain", "--example")["findings"][0]["slug"] == "activations"
    assert installed_files(environment) == set(released)
    if source == "git":  # it has the same files as the wheel, which goes on to use them
        return
    assert oomph("run", *job)["run"]["steps"] == 5
    assert oomph("plan", "--no-fix", *budget, *job)["verdict"] == "does-not-fit"
    assert "--batch-size" in oomph("fit", *budget, *job)["change"]["command"]
    page = call(environment / "bin" / "oomph", "report", "plan.json", "--format", "html", cwd=tmp_path).stdout
    assert "<svg" in page and "<style>" in page
    assert "def tiled" in succeed(environment / "bin" / "oomph", "remedies", "torch_tiling")
