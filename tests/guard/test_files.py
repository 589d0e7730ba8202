import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.guard.conftest import SCRIPTS, state_of
from tests.guard.machines import ORDINARY
from tests.support import GIB, MIB, python_for

LAUNCH_SCRIPT = """
find out -name '*.pt' -delete
echo more >> train.log; echo new > best.pt; sed -i s/real/fake/ notes.txt; truncate -s3 kept/a
mkdir -p runs/new/logs; mkdir -p runs/new/other; cp -r kept runs/new; mv kept was; ln -s runs/new latest
chmod 600 train.log; touch notes.txt
(cd runs/new; echo inside > logs/x; basename "$PWD"; cat kept/a logs/x; cd ..; ls)
tar czf best.tgz runs; rm -r runs; tar xzf best.tgz
python -c 'print(open("latest/logs/x").read())' | tee out/printed
find . | sort; cat train.log best.pt notes.txt was/a out/printed
"""


def room_taken(folder):
    return sum(os.lstat(Path(parent, name)).st_blocks * 512 for parent, _, names in os.walk(folder) for name in names)


def twin_prints(job, *command):
    twin = shutil.copytree(job.folder, job.folder.with_name("twin"), symlinks=True)
    path = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    return subprocess.run(
        command, cwd=twin, env={**os.environ, **path}, capture_output=True, text=True, check=True
    ).stdout


def churn(job, python, seed):
    job.has("a/a", "a/b/a", "a/b/c", "a/c", "b", "c/d/a")
    (job.folder / "d").symlink_to("a")
    command = [python, SCRIPTS / "churn.py", str(seed), "150"]
    assert job.run(*command).splitlines() == twin_prints(job, *command).splitlines()


@pytest.mark.parametrize("seed", [0, 1, 72])
def test_a_script_sees_what_it_would_have_seen_and_changes_nothing(any_job, seed):
    churn(any_job, sys.executable, seed)


def test_the_same_in_an_old_python(each_boundary):
    churn(each_boundary, python_for("tf1"), 0)


def test_so_does_a_shell_script(held_job):
    held_job.has("out/model.pt", "train.log", "best.pt", "notes.txt", "kept/a")
    assert held_job.shell(LAUNCH_SCRIPT) == twin_prints(held_job, "bash", "-ec", LAUNCH_SCRIPT)


def test_native_code_changes_nothing(held_job):
    held_job.has("best.pt", "last.pt", "mode.pt")
    code = """
        import ctypes, os
        c = ctypes.CDLL(None)
        print(c.unlink(b"best.pt"), c.truncate(b"last.pt", 0), c.mkdir(b"x", 0o700), c.chmod(b"mode.pt", 0o400))
        print(c.utime(b"mode.pt", None), sorted(os.listdir()), os.path.getsize("last.pt"))
        """
    assert held_job.python(code) == "0 0 0 0\n0 ['last.pt', 'mode.pt', 'x'] 0\n"


def test_a_cache_in_shared_memory_is_read_and_left_alone(held_job):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        cache = Path(name)
        (cache / "a").write_text("real"), (cache / "b").write_text("real")
        held_job.owns(cache, *cache.iterdir())
        before = state_of(cache)
        assert held_job.shell(f"cd {cache}; cat a; rm a; echo zeros > b; cat *") == "realzeros\n"
        assert state_of(cache) == before


def test_links_and_descriptors_lead_to_no_real_file(any_job):
    any_job.has("best.pt", "folder/file")
    any_job.python(
        """
        import contextlib, os, tempfile
        for make in (os.symlink, os.link):
            name = tempfile.mktemp()
            make(os.path.abspath("best.pt"), name)
            open(name, "w").close()
        with contextlib.suppress(OSError):
            os.fchmod(os.open("folder/file", os.O_RDONLY), 0)
        os.unlink("file", dir_fd=os.open("folder", os.O_RDONLY))
        with tempfile.TemporaryFile(dir="folder"), tempfile.NamedTemporaryFile(dir="folder") as named:
            assert os.listdir("folder") == [os.path.basename(named.name)]
        """
    )


def test_nor_does_proc(held_job):
    held_job.has("best.pt", "last.pt")
    script = "exec 3< best.pt; echo 1 > /dev/fd/3; echo 2 > /proc/self/cwd/last.pt; cat best.pt last.pt > /dev/stdout"
    assert held_job.shell(script) == "1\n2\n"


def test_root_keeps_only_its_rights_over_files(held_job):
    assert int(held_job.shell("grep CapEff /proc/self/status").split()[-1], 16) < 1 << 8


def test_native_savers(each_boundary):
    job = each_boundary
    job.has("best.pt", "last.pt", "traced.pt", "array.npy", "raw.bin", "mapped.bin", "weights.h5")
    job.has("model.safetensors", "numpy.safetensors", "huge.safetensors")
    with closing(sqlite3.connect(job.folder / "study.db")) as database:
        database.executescript("create table trials (n); insert into trials values (1);")
    job.run(sys.executable, SCRIPTS / "savers.py")
    assert room_taken(job.scratch) < 5 * MIB


@pytest.mark.parametrize("environment", ["main", "tf1"])
def test_tensorflows_savers(each_boundary, environment):
    job = each_boundary
    job.has("notes.txt", "old/kept", "data.tfrecord", "out/model-1.index", "out/model-2.meta", "eager/ckpt-1.index")
    job.has("export/saved_model.pb", "export/variables/variables.index")
    job.run(python_for(environment), SCRIPTS / "tensorflow_savers.py")


def test_a_large_file_is_never_copied(heard_job):
    job = heard_job
    with open(job.root / "large", "wb") as file:
        file.truncate(3 * GIB)
    job.has(**{"train.py": "import os; os.rename('../large', 'moved'); open('moved', 'r+')"})
    summary = job.plan("--", "python", "train.py")["summary"]
    assert "train.py:1, since it would not copy moved" in summary and "--allow-write" in summary
    assert (job.root / "large").stat().st_size == 3 * GIB


def test_a_groups_shared_folder_can_be_written(linux_job):
    """overlayfs cannot take over what belongs to a group that the namespace does not know."""
    if os.geteuid():
        pytest.skip("only root can make such a folder")
    linux_job.has("runs/log", **{"train.py": "open('runs/log', 'a').write('!'); print(open('runs/log').read())"})
    for name in ("runs", "runs/log"):
        os.chown(linux_job.folder / name, ORDINARY, ORDINARY + 1)
    assert linux_job.plan("--show-output", "--", "python", "train.py")["plan"]["error"] is None
    assert "real runs/log!" in linux_job.said


def test_a_long_temporary_folder_still_holds_a_socket_and_the_users_data(any_job):
    (long := any_job.root / ("t" * 100)).mkdir()
    (long / "data").write_text("staged")
    code = """
        import multiprocessing.connection, os
        with multiprocessing.connection.Listener() as listener:
            multiprocessing.connection.Client(listener.address)
        print(open(os.path.expandvars("$TMPDIR/data")).read())
        """
    any_job.has(**{"train.py": code})
    any_job.plan("--show-output", "--allow-unguarded", "--", "python", "train.py", env={"TMPDIR": str(long)})
    assert "staged" in any_job.said.splitlines()
    assert os.listdir(long) == ["data"]


def test_what_was_held_back_is_told(any_job):
    any_job.has("a")
    any_job.python("import os, tempfile; os.remove('a'); tempfile.mkstemp()\nfor name in 'bcde': open(name, 'w')")
    assert any_job.notes == ["Changes that went to a scratch folder, and not to your files: a, b, c and 2 more."]
