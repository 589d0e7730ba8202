import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

TRAIN = """
import torch
model = torch.nn.Linear(8, 8).cuda()
for batch in torch.utils.data.DataLoader(torch.ones(64, 8), 4, num_workers=2):
    model(batch.cuda()).sum().backward()
torch.save(model, "best.pt")
"""
SHOW_PATH = "import helper, os, sys; print('_oomph_probe' in sys.modules, os.environ['PYTHONPATH'].split(':')[1:])"


def test_a_process_outside_the_job_is_left_alone(held_job):
    with held_job.start("-c", "print(flush=True); input()", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        script = f"""
            kill {other.pid} && kill -9 {other.pid}; while kill -0 {other.pid} 2> /dev/null; do :; done
            renice 19 -p {other.pid} > /dev/null 2>&1
            sleep 100 & kill $!; wait $!; echo $?
            """
        assert held_job.run("bash", "-c", script).split()[-1] == "143"
        assert other.poll() is None and psutil.Process(other.pid).nice() == psutil.Process().nice()
        other.communicate("\n")
    if held_job.machine != "no-listener":
        assert held_job.notes == [f"Processes outside the job that were left alone, by number: {other.pid}."]


def test_work_in_the_background_is_waited_for_but_an_idle_server_is_not(heard_job):
    work = "import time\nwhile time.process_time() < 0.5: pass\nprint('trained')"
    assert heard_job.shell(f'sleep 600 & nohup python -c "{work}" &') == "trained\n"
    assert heard_job.notes == ["Left idle in the background, and so ended with the job: sleep."]


def test_a_child_that_ends_interrupts_no_call_on_a_file(heard_job):
    """PyTorch's loaders handle that signal."""
    code = """
        import os, signal
        heard = []
        signal.signal(signal.SIGCHLD, lambda *_: heard.append(1))
        for _ in range(100):
            child = os.fork() or os._exit(0)
            while not os.waitpid(child, os.WNOHANG)[0]:
                os.rename("log", "log")
        print(bool(heard))
        """
    heard_job.has("log")
    assert heard_job.python(code) == "True\n"


def test_commands_that_python_starts_see_its_files(held_job):
    held_job.has("best.pt", "log.txt", "out/a", "kept/b")
    held_job.python(
        """
        import os, subprocess
        assert os.system("rm -rf out && mkdir -p out/new; echo $(echo more) >> log.txt; cp -r kept out") == 0
        assert subprocess.run(["rm", "absent"]).returncode == os.WEXITSTATUS(os.system("false")) == 1
        assert open("log.txt").read() == "real log.txtmore\\n"
        open("out/new/module.py", "w").write("print('imported')")
        assert subprocess.check_output(["python", "-c", "import module"], cwd="out/new") == b"imported\\n"
        assert subprocess.check_output(["ls", "out"]).split() == [b"kept", b"new"]
        """
    )


def test_where_the_kernel_holds_nothing_they_are_skipped(bare_job):
    bare_job.has("best.pt")
    lines = ["sed -i s/real/fake/ best.pt", "find . -delete", "echo > best.pt"]
    isolated = [sys.executable, "-uI", "-c", "open('best.pt', 'w')"]
    bare_job.python(
        f"import os, subprocess\nfor line in {lines}: assert not os.system(line)\nsubprocess.run({isolated})"
    )
    assert bare_job.notes == ["Commands that the write guard skipped: sed, find, echo and 1 more."]


def test_what_would_act_elsewhere_is_skipped_even_with_the_network(job):
    for name in ("sbatch", "aws"):
        job.has(**{f"bin/{name}": f"#!/bin/sh\necho {name} ran"})
        (job.folder / "bin" / name).chmod(0o755)
    make_up = "python -c 'from _oomph_probe.guard import made_up; made_up.begin()'"
    assert job.shell(f"PATH=$PWD/bin:$PATH; sbatch; aws; {make_up}; aws", allow_network=True) == "aws ran\n"
    assert job.notes == ["Commands that the write guard skipped: sbatch, aws."]


@pytest.mark.parametrize("launcher", ["srun", "sbatch"])
def test_a_job_that_a_skipped_command_would_have_started_is_not_blamed(linux_job, launcher):
    linux_job.has(**{f"bin/{launcher}": "#!/bin/sh\nexit 1"})
    (linux_job.folder / "bin" / launcher).chmod(0o755)
    report = linux_job.plan("--", "sh", "-c", f"PATH=$PWD/bin:$PATH; {launcher} python train.py")
    assert report["plan"]["is_guards_error"] and f"skipped {launcher}" in report["summary"]


def test_a_process_stays_in_a_new_folder_when_its_parent_ends(heard_job):
    assert heard_job.shell("mkdir new; (cd new; (sleep 0.3; echo here > f) &) | cat; cat new/f") == "here\n"


def test_a_script_that_only_the_job_made_runnable_is_not_called_its_own_error(heard_job):
    heard_job.has(**{"go.sh": "#!/bin/sh\ntrue"})
    plan = heard_job.plan("--", "sh", "-c", "chmod +x go.sh; ./go.sh")["plan"]
    assert plan["is_guards_error"] == (heard_job.machine == "container")


def test_a_missing_program_is_still_missing(any_job):
    assert "FileNotFoundError" in any_job.python("import subprocess; subprocess.run(['no-such-program'])", status=1)


def test_every_python_child_has_the_probe(any_job):
    any_job.has("best.pt")
    any_job.python(
        """
        import multiprocessing, os, subprocess, sys
        code = "import _oomph_probe; open('best.pt', 'a').write('!')"
        command = [sys.executable, "-c", code]
        subprocess.run(command, env={}, check=True)
        os.waitpid(os.posix_spawn(command[0], command, {}), 0)
        os.spawnve(os.P_WAIT, command[0], command, {})
        for method in ("fork", "spawn", "forkserver"):
            child = multiprocessing.get_context(method).Process(target=exec, args=[code])
            child.start()
            child.join()
        assert open("best.pt").read() == "real best.pt" + "!" * 6
        """
    )


@pytest.mark.parametrize("shell", ["bash", "sh"])
def test_also_where_a_script_sets_its_own_path(job, shell):
    job.has(**{"lib/helper.py": "", "show.py": SHOW_PATH, "tool": f"#!{sys.executable}\n{SHOW_PATH}"})
    (job.folder / "tool").chmod(0o755)
    script = """
        PYTHONPATH=lib python show.py; export PYTHONPATH=lib:other; ./tool; env python show.py; echo $PYTHONPATH
        unset PYTHONPATH; cd lib; python -c 'import _oomph_probe'
        """
    assert job.run(shell, "-ec", script).splitlines() == ["True ['lib']", *["True ['lib', 'other']"] * 2, "lib:other"]


@pytest.mark.parametrize(("path", "seconds", "is_stopped"), [(".", 600, True), (".:$PYTHONPATH", 2, False)])
def test_with_no_filter_a_python_that_has_lost_the_probe_is_stopped(unheard_job, path, seconds, is_stopped):
    report = unheard_job.plan(
        "--", "bash", "-c", f"export PYTHONPATH={path}; python -c 'import time; time.sleep({seconds})'"
    )
    assert ("replaced PYTHONPATH" in report["summary"]) == is_stopped


@pytest.mark.parametrize("line", ["python -I train.py", f"env -i {sys.executable} train.py"])
def test_a_script_that_would_train_for_real_is_not_started(heard_job, line):
    heard_job.has(**{"train.py": "print('really training')", "go.sh": f"{line}\ntrue"})
    summary = heard_job.plan("--show-output", "--", "bash", "go.sh")["summary"]
    assert "did not start train.py" in summary and "really training" not in heard_job.said


def test_an_ordinary_launch_script_with_two_ranks_and_loaders_plans(heard_job):
    ranks = "import torch.distributed; torch.distributed.init_process_group('nccl')\n"
    script = (
        "set -e; export PYTHONPATH=.; mkdir -p logs; torchrun --standalone --nproc-per-node 2 train.py > logs/train"
    )
    heard_job.has("best.pt", **{"train.py": ranks + TRAIN, "go.sh": script})
    report = heard_job.plan("--", "bash", "go.sh")
    assert (report["verdict"], len(report["plan"]["devices"])) == ("fits", 2), report["summary"]


def test_a_machine_that_cannot_hold_a_job_refuses_it_with_the_cause(bare_job):
    assert bare_job.plan("--", "sh", "-c", "echo > ran") is None
    assert bare_job.status == 2
    assert all(part in bare_job.said for part in ("namespaces are not allowed", "seccomp", "--allow-unguarded"))


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_when_oomph_is_ended_so_is_all_of_its_dry_run(held_job, number, status):
    (temporary := held_job.root / "tmp").mkdir()
    script = "(setsid sleep 200 &); trap '' TERM HUP INT; echo begun; sleep 200"
    command = ("-m", "oomph", "plan", "--gpu", "t4", "--show-output", "--", "bash", "-c", script)
    heeds_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests in the background would ignore it
    options = {"env": {"TMPDIR": str(temporary)}, "stderr": subprocess.PIPE, "preexec_fn": heeds_ctrl_c}
    with held_job.start(*command, **options) as oomph:
        assert oomph.stderr.readline() == "begun\n"
        started = psutil.Process(oomph.pid).children(recursive=True)
        oomph.send_signal(number)
        assert "Traceback" not in oomph.communicate(timeout=60)[1]  # which ends when the last of them has
    assert oomph.returncode == status and len(started) > 3
    deadline = time.monotonic() + 30
    while any(map(is_running, started)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_running, started)) and not list(temporary.iterdir())


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_guard_that_cannot_start_stops_the_job(bare_job):
    bare_job.has("best.pt")
    printed = bare_job.python("open('best.pt', 'w')", env={"OOMPH_GUARD": "not json"}, status=3)
    assert printed.startswith("oomph: stopped, because the write guard") and printed.count("\n") == 1


def test_a_saver_that_cannot_be_guarded_stops_the_job(bare_job):
    (bare_job.folder / "h5py.py").write_text("File = dict")
    printed = bare_job.python("try: import h5py\nfinally: print('went on')", status=3)
    assert "h5py" in printed and "went on" not in printed
