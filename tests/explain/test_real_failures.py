"""Makes the real frameworks fail, and explains what they print."""

import os
import subprocess

import pytest

from benchmarks.log_accuracy import explain_text
from tests.support import MIB, python_for, slugs

CAPPED = {"TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": "100", "TF_ENABLE_ONEDNN_OPTS": "0"}


@pytest.fixture
def provoke(tmp_path):
    def run(source, environment="main", variables=()):
        """The report, having checked that its site is the line marked `# here`."""
        (tmp_path / "job.py").write_text(source)
        done = subprocess.run(
            [python_for(environment), "job.py"],
            cwd=tmp_path,
            env={**os.environ, "CUDA_VISIBLE_DEVICES": "", "TF_CPP_MIN_LOG_LEVEL": "0", **dict(variables)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        report = explain_text(done.stdout)
        marked = [number for number, line in enumerate(source.split("\n"), 1) if line.endswith("# here")]
        if marked:
            site = report["findings"][0]["site"]
            assert (os.path.basename(site["file"]), site["line"]) == ("job.py", marked[0]), done.stdout
        return report

    return run


@pytest.mark.parametrize("environment", ["tf1", "main"])
def test_bfc_dump_from_a_session(provoke, environment):
    source = """
import numpy as np, tensorflow.compat.v1 as tf
tf.disable_eager_execution()
x = tf.placeholder(tf.float32, [None, 28, 28, 1])
y = tf.nn.conv2d(x, tf.ones([5, 5, 1, 32]), [1, 1, 1, 1], "SAME", name="conv1")  # here
tf.Session().run(y, {x: np.zeros((3000, 28, 28, 1), "float32")})
"""
    report = provoke(source, environment, CAPPED)
    facts = report["failure"]["facts"]
    assert slugs(report) == ["activations", "memory-cap"]
    assert (facts["shape"], facts["requested_bytes"]) == ([3000, 28, 28, 32], 3000 * 28 * 28 * 32 * 4)
    assert (facts["capacity_bytes"], report["failure"]["operation"]) == (100 * MIB, "conv1")


@pytest.mark.wide
def test_bfc_dump_from_a_keras_weight(provoke):
    source = """
import keras
keras.layers.Dense(4096)(keras.Input((25088,)))  # here
"""
    report = provoke(source, variables=CAPPED)
    assert (slugs(report)[0], report["failure"]["facts"]["requested_bytes"]) == ("model-state", 392 * MIB)


@pytest.mark.parametrize("environment", ["tf1", "main"])
def test_check_numerics(provoke, environment):
    source = """
import tensorflow.compat.v1 as tf
tf.disable_eager_execution()
x = tf.placeholder(tf.float32)
loss = tf.check_numerics(tf.log(x), "loss")  # here
tf.Session().run(loss, {x: -1.0})
"""
    assert slugs(provoke(source, environment)) == ["non-finite"]


def test_retracing(provoke):
    source = "import tensorflow as tf\n@tf.function\ndef step(n): return n\nfor n in range(9): step(n)"
    report = provoke(source)
    assert (report["summary"], report["failure"]["fatal"]) == ("step is compiled again and again", False)


def test_pytorchs_cpu_allocator(provoke):
    report = provoke("import torch\ntorch.empty(1 << 24, 1 << 24)  # here")
    assert (report["failure"]["kind"], slugs(report)[0]) == ("host-oom", "oversized-tensor")
    assert report["failure"]["facts"]["requested_bytes"] == 4 << 48


def test_numpy(provoke):
    report = provoke("import numpy\nnumpy.ones((1 << 24, 1 << 24))  # here")
    assert report["failure"]["facts"] == {"requested_bytes": 8 << 48, "shape": [1 << 24] * 2, "dtype": "float64"}


def test_xla(provoke):
    report = provoke("import jax.numpy as jnp\njnp.ones((1 << 24, 1 << 24)).block_until_ready()  # here")
    assert (slugs(report)[0], report["failure"]["facts"]["requested_bytes"]) == ("oversized-tensor", 4 << 48)


@pytest.mark.parametrize(("signal", "cause"), [("SIGKILL", "host-memory"), ("SIGBUS", "shared-memory")])
def test_a_killed_worker(provoke, signal, cause):
    source = f"""
import os, signal, torch
def die(batch): os.kill(os.getpid(), signal.{signal})
list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=die, multiprocessing_context="fork"))
"""
    assert slugs(provoke(source))[0] == cause


def test_anomaly_mode_names_the_forward_line(provoke):
    source = """
import torch
torch.autograd.set_detect_anomaly(True)
x = torch.zeros(3, requires_grad=True)
distance = (x * x).sqrt()  # here
distance.sum().backward()
"""
    assert slugs(provoke(source)) == ["non-finite"]


def test_dynamos_recompile_limit(provoke):
    source = """
import torch
def step(x, name): return x + len(name)  # here
step = torch.compile(step, backend="eager")
for n in range(12): step(torch.ones(1), "x" * n)
"""
    assert slugs(provoke(source)) == ["retracing"]
