"""A job behaves the same with oomph as without."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from tests.run.conftest import QUIET
from tests.run.jobs import JAX, SESSION, TENSORFLOW, TORCH, keras
from tests.support import OOMPH, ROOT, oomph, python_for

# Each leaks, so that the census runs, and ends in NaN, so that the replay does. Then it draws a number.
SAME_OUTPUT = {
    "torch": (
        "main",
        TORCH,
        """
        kept = []
        for n in range(60):
            kept.append(step())
            update(model(torch.randn(4, 32) * (n != 50)).abs().sqrt().mean() / (n != 50))
            print(kept[-1].sum().item())
        print(torch.rand(1), np.random.RandomState(0).rand())
        """,
    ),
    **{
        f"session-{environment}": (
            environment,
            SESSION,
            """
            noise = tf.random_uniform([])
            loss = tf.reduce_mean(tf.log(tf.square(tf.nn.dropout(x, rate=0.1) @ w)))
            train(loss, 30, lambda n: rng.rand(16, 8) * (n != 20), 1e-4, lambda sess: print(sess.run(noise + 0)))
            """,
        )
        for environment in ("tf1", "main")
    },
    "keras": (
        "main",
        keras(),
        """
        keras.utils.set_random_seed(0)
        print(build().fit(x, x, epochs=4, verbose=0).history)
        """,
    ),
    "tf.function": (
        "main",
        TENSORFLOW,
        """
        @tf.function
        def step(scale):
            print("traced")
            w.assign_add(tf.random.normal([32, 32]))
            return tf.reduce_mean(tf.math.log(tf.abs(w * scale))), tf.random.uniform([])
        for n in range(20):
            print(*map(float, step(tf.constant(float(n != 15)))))
        """,
    ),
    "jax": (
        "main",
        JAX,
        """
        def loss(p, x):
            print("traced")
            return jnp.log(jnp.abs(x @ p["w"])).mean()
        step = trainer(loss)
        for n in range(20):
            params, value = step(params, rng.normal(size=(8, 32)) * (n != 15))
            print(value)
        print(step.__name__, isinstance(step, jax.stages.Wrapped), step.lower(params, np.ones((1, 32))).out_info)
        """,
    ),
}


def alone(watched):
    return subprocess.run(
        watched.command, cwd=watched.folder, env={**os.environ, **QUIET}, capture_output=True, text=True
    )


@pytest.mark.parametrize("name", SAME_OUTPUT)
def test_the_same_losses(job, name):
    environment, *source = SAME_OUTPUT[name]
    watched = job(*source, environment=environment)
    report, bare = watched.watch(), alone(watched)
    assert (watched.done.returncode, watched.done.stdout) == (0, bare.stdout)
    assert report["run"]["steps"] >= 20
    assert "no longer watching" not in watched.done.stderr


def test_no_tensor_is_kept_alive_and_a_traceback_is_the_same(job):
    source = """
        import gc, weakref
        gc.disable()
        def main():
            kept = []
            for n in range(60):
                big = torch.ones(9999)
                kept.append(step().detach())
                alive = weakref.ref(big)
                del big
                assert alive() is None
        main()
        torch.ones(1).backward()
    """
    watched = job(TORCH, source)
    watched.watch()
    errors = "".join(line for line in watched.done.stderr.splitlines(True) if not line.startswith("oomph: "))
    assert (watched.done.returncode, errors) == (1, alone(watched).stderr)
    assert "does not require grad" in errors


def test_a_compiled_training_step(job):
    source = """
        compiled = torch.compile(step, backend="eager")
        for n in range(25):
            print(compiled().sum().item())
    """
    watched = job(TORCH, source)
    watched.is_healthy()
    assert watched.done.stdout == alone(watched).stdout


@pytest.mark.parametrize(
    ("code", "status"), [("raise SystemExit(7)", 7), ("import os; os.kill(os.getpid(), 15)", -signal.SIGTERM)]
)
def test_exit_status(code, status):
    assert oomph("run", "--", sys.executable, "-c", code).returncode == status


COUNT_SIGNALS = """
import signal, sys, time
got = []
signal.signal(int(sys.argv[1]), lambda *_: got.append(1))
print("ready", flush=True)
while not got: time.sleep(0.01)
time.sleep(0.6)
print(len(got))
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["to oomph", "to the group"])
def test_a_signal_arrives_once(number, send):
    command = [*OOMPH, "run", "--", sys.executable, "-c", COUNT_SIGNALS, str(int(number))]
    default = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True, preexec_fn=default) as running:
        assert running.stdout.readline() == b"ready\n"
        send(running.pid, number)
        assert (running.stdout.read(), running.wait()) == (b"1\n", 0)


def test_the_terminal_and_the_debugger_are_the_jobs():
    ours, theirs = os.openpty()
    code = "import os, pdb; answer = [os.isatty(n) for n in range(3)]; pdb.set_trace(); pass"
    with subprocess.Popen(
        [*OOMPH, "run", sys.executable, "-c", code], stdin=theirs, stdout=theirs, stderr=theirs
    ) as running:
        os.write(ours, b"p answer\nc\n")
        seen = b""
        while b"Cannot tell" not in seen:
            seen += os.read(ours, 4096)
    assert (b"[True, True, True]" in seen, running.returncode) == (True, 0)


def test_the_users_sitecustomize_and_path_are_kept(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    command = [sys.executable, "-c", "import sys, sitecustomize; print(sys.path, sitecustomize.__file__)"]
    variables = {"PYTHONPATH": str(tmp_path)}
    bare = subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)
    assert oomph("run", "--", *command, env=variables).stdout == "mine\n" + bare.stdout  # once for oomph itself


def test_a_recording_that_cannot_be_written_costs_one_line(job):
    source = """
        import glob, os
        for path in glob.glob("recording/process-*"):
            os.remove(path)
            os.symlink("/dev/full", path)
        for n in range(30):
            step()
        print("finished")
    """
    watched = job(TORCH, source)
    assert watched.watch("--record", "recording")["verdict"] == "cannot-tell"
    assert (watched.done.returncode, watched.done.stdout) == (0, "finished\n")
    assert watched.done.stderr == "oomph: recording stopped, and the job goes on: No space left on device\n"


def test_an_unknown_framework_version_costs_one_line(job):
    watched = job("import torch; print(torch.answer)")
    (watched.folder / "site-packages").mkdir()
    (watched.folder / "site-packages" / "torch.py").write_text("answer = 42")
    report = watched.watch(env={"PYTHONPATH": "site-packages"})
    assert (watched.done.returncode, watched.done.stdout, report["verdict"]) == (0, "42\n", "cannot-tell")
    assert [line[:33] for line in watched.done.stderr.splitlines()] == ["oomph: no longer watching PyTorch"]


def test_an_isolated_interpreter_is_said_to_be_unwatched(job):
    report = job("").watch(command=[sys.executable, "-I", "job.py"])
    assert (report["verdict"], "-I" in report["summary"]) == ("cannot-tell", True)


def test_nothing_of_the_users_is_overwritten(job):
    watched = job("print('ran')")
    for options in (["-o", "job.py"], ["--record", "job.py"], ["--record", "."], ["-o", "missing/report"]):
        done = oomph("run", *options, "--", *watched.command, cwd=watched.folder)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 2)
    assert (watched.folder / "job.py").read_text() == "print('ran')"


def test_a_missing_command():
    done = oomph("run", "--", "no-such-program")
    assert (done.returncode, "command not found" in done.stderr) == (127, True)


def test_the_probe_is_valid_on_old_pythons():
    probe = ROOT / "src" / "oomph" / "probe"
    vermin = [
        os.path.join(os.path.dirname(sys.executable), "vermin"),
        "--no-tips",
        "--violations",
        "--eval-annotations",
    ]
    # The probe asks before it uses this.
    done = subprocess.run(
        [*vermin, "-t=3.6-", "--exclude", "os.register_at_fork", probe, probe.parent / "masks"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    parse = f"import ast; ast.parse(open({str(probe / 'boot' / 'sitecustomize.py')!r}).read(), feature_version=(3, 4))"
    subprocess.run([python_for("main"), "-c", parse], check=True)


def test_a_leak_is_told_while_the_job_runs_and_reported_after_sigkill(job):
    source = """
        import os, time
        print(os.getpid(), flush=True)
        kept = []
        while True:
            kept.append(step().detach())  # here
            time.sleep(0.005)
    """
    watched = job(TORCH, source)
    command = [*OOMPH, "run", "--record", "recording", "--format", "json", "-o", "report.json", *watched.command]
    with subprocess.Popen(
        command, cwd=watched.folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as running:
        pid = int(running.stdout.readline())
        try:
            notice = running.stderr.readline()
            meanwhile = oomph("report", "recording", cwd=watched.folder)
            time.sleep(0.1)
        finally:
            os.kill(pid, signal.SIGKILL)
    assert ("`kept`" in notice, "runs out near step" in notice) == (True, True)
    assert (meanwhile.returncode, "still running" in meanwhile.stdout) == (1, True)
    report = json.loads((watched.folder / "report.json").read_text())
    assert (running.returncode, report["run"]["exit_status"]) == (-9, -9)
    assert report["findings"][0]["slug"] == "tensor-leak"
    assert "SIGKILL" in json.dumps(report["findings"][1])


def test_a_signal_handlers_error_reaches_the_job_and_no_other_does(job):
    source = """
        import _oomph_probe.core.linux as linux, signal
        def expire(number, frame):
            raise TimeoutError
        signal.signal(signal.SIGALRM, expire)
        linux.open = lambda *args: signal.raise_signal(signal.SIGALRM)  # it arrives as a counter is read
        try:
            step()
        except TimeoutError:
            print("timed out")
        del linux.open
        class Strict(np.ndarray):
            @property
            def base(self):
                raise KeyError("not this one")
        strict = np.ones(3).view(Strict)
        kept = [step() for n in range(30)]
    """
    watched = job(TORCH, source)
    watched.watch()
    assert (watched.done.returncode, watched.done.stdout) == (0, "timed out\n")


def test_a_replay_repeats_no_side_effect(job):
    source = """
        from jax.experimental import io_callback
        calls = []
        def fetch():
            calls.append(1)
            return np.float32(1)
        def loss(p, x):
            jax.lax.fori_loop(0, 1, lambda n, total: jax.debug.callback(fetch) or total, 0.0)
            extra = io_callback(fetch, jax.ShapeDtypeStruct((), "float32"))
            return jnp.log(jnp.abs(x @ p["w"])).mean() + 0 * jax.lax.stop_gradient(extra)
        @jax.jit
        def step(p, x):
            return p, loss(p, x), jnp.log(x).sum()
        for n in range(8):
            step(params, np.ones((8, 32)) * (n != 5))[1].block_until_ready()
        jax.effects_barrier()
        print(len(calls))
    """
    watched = job(JAX, source)
    assert watched.watch()["verdict"] == "problem"
    assert (watched.done.stdout, "no longer watching" in watched.done.stderr) == ("16\n", False)


def test_an_executable_script_keeps_its_own_interpreter(job):
    watched = job("#!/bin/sh\necho mine")
    (watched.folder / "job.py").chmod(0o755)
    watched.watch(command=["./job.py"])
    assert watched.done.stdout == "mine\n"


def test_a_recording_that_stops_midway_is_no_clean_bill(job):
    source = """
        import resource
        for n in range(60):
            if n == 30:
                resource.setrlimit(resource.RLIMIT_FSIZE, (1, 1))
            step()
    """
    report = job(TORCH, source).watch()
    assert (report["verdict"], "could not be written" in report["summary"]) == ("cannot-tell", True)
