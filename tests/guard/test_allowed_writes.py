import os

import pytest

DOWNLOAD = "open('../cache/download', 'w').write('true')\n"
TORCH = "import numpy as np, os, pickle, torch\nmodel = torch.nn.Linear(2048, 2048).cuda()\n"
FEATURES = "model(torch.ones(64, 2048, device='cuda')).detach().cpu()"


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plan_with_cache(job, script):
    (cache := job.root / "cache").mkdir(exist_ok=True)
    job.has(**{"train.py": script})
    notes = job.plan("--allow-write", cache, "--allow-unguarded", "--", "python", "train.py")["notes"]
    return files_in(cache), " ".join(notes)


def test_an_allowed_folder_is_really_written_and_each_change_is_listed(any_job):
    any_job.has("best.pt", "../cache/old", "../cache/remade/stale")
    cache = any_job.root / "cache"
    code = """
        import os, shutil
        open("../cache/a", "w").write("new"); os.rename("best.pt", "../cache/b"); os.symlink("a", "../cache/link")
        os.remove("../cache/old"); shutil.rmtree("../cache/remade"); os.mkdir("../cache/remade")
        open("../cache/remade/fresh", "w"); open("../cache2", "w")
        """
    any_job.python(code, allow_write=[cache])
    assert files_in(cache) == {"a": b"new", "b": b"real best.pt", "link": b"new", "remade/fresh": b""}
    assert os.readlink(cache / "link") == "a" and not (any_job.root / "cache2").exists()
    written, removed = any_job.notes[-2:]
    assert all(f"{cache}/{name}" in written for name in files_in(cache))
    assert all(f"{cache}/{name}" in removed for name in ("old", "remade/stale"))


@pytest.mark.parametrize(
    "script",
    [
        "mv ../cache/run/best.pt .",
        "mv ../cache ../backup; mkdir ../cache",
        "tar cf $(mktemp) ../cache/run; rm -r ../cache/run; mkdir ../cache/run; echo > ../cache/run/log",
        "mkdir ../cache/new; mv ../cache/run/best.pt ../cache/new; {make_up}; echo > ../cache/new/features",
    ],
    ids=["file", "folder", "archive", "withheld"],
)
def test_a_file_is_not_removed_if_its_copy_is_dropped(heard_job, script):
    heard_job.has("../cache/run/best.pt")
    make_up = "python -c 'from _oomph_probe.guard import made_up; made_up.begin()'"
    heard_job.shell(script.format(make_up=make_up), allow_write=[heard_job.root / "cache"])
    assert files_in(heard_job.root / "cache") == {"run/best.pt": b"real ../cache/run/best.pt"}
    assert "Not kept in spite of --allow-write" in heard_job.notes[-1]


def test_but_a_download_beside_it_is_kept(heard_job):
    heard_job.has("../cache/a/part", "../cache/a/other", **{"../cache/b/lock": ""})
    script = "echo > log; cd ../cache; rm a/part b/lock; echo > a/new; echo > b/new"
    heard_job.shell(script, allow_write=[heard_job.root / "cache"])
    assert sorted(files_in(heard_job.root / "cache")) == ["a/new", "a/other", "a/part", "b/new"]


def test_made_up_values_stay_out_and_take_their_folder_with_them(each_boundary):
    each_boundary.has("../cache/last.pt")
    script = f"""{TORCH}{DOWNLOAD}torch.save(torch.arange(4), '../cache/tokens.pt')
mapped = np.memmap('../cache/mapped', mode='w+', shape=8)
os.mkdir('../cache/features'); open('../cache/features/index', 'w').close()
np.save('../cache/features/0.npy', {FEATURES}.numpy())
os.remove('../cache/last.pt')
"""
    files, notes = plan_with_cache(each_boundary, script)
    assert sorted(files) == ["download", "last.pt", "tokens.pt"]
    assert not (each_boundary.root / "cache" / "features").exists() and "Not kept in spite of --allow-write" in notes


@pytest.mark.parametrize(
    "script",
    [
        TORCH + DOWNLOAD + "torch.save(model.state_dict(), '../cache/x')",
        TORCH + DOWNLOAD + "value = model.weight.sum().item(); open('../cache/x', 'w').write(str(value))",
        DOWNLOAD + "import jax, numpy as np\nnp.save('../cache/x', jax.numpy.ones((4096, 4096)) + 1)",
        DOWNLOAD
        + "import tensorflow as tf, numpy as np\nnp.save('../cache/x', tf.random.normal((2048, 2048)).numpy())",
    ],
    ids=["checkpoint", "number", "jax", "tensorflow"],
)
def test_nor_do_they_get_in_before_any_training(linux_job, script):
    files, notes = plan_with_cache(linux_job, script)
    assert list(files) == ["download"] and "cache/x" in notes


def test_a_missing_allowed_folder_is_an_error(linux_job):
    assert linux_job.plan("--allow-write", "absent", "--", "python", "-c", "pass") is None
    assert linux_job.status == 2 and "no such file or folder" in linux_job.said
