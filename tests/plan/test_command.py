"""Files are left alone, and what cannot be planned is said plainly."""

import sys

import pytest

from tests.plan.conftest import PRELUDE
from tests.support import oomph


def test_a_script_that_saves_over_and_deletes_files_leaves_them_as_they_were(plan, tmp_path):
    (tmp_path / "runs").mkdir()
    names = ("best.pt", "model.safetensors", "old.pt", "log.txt", "shell.txt", "runs/events")
    for name in names:
        (tmp_path / name).write_bytes(f"precious {name}".encode())
    report = plan(
        """
        import os, shutil
        from safetensors.torch import save_file
        model = nn.Linear(4096, 4096).cuda()
        torch.save(model.state_dict(), "best.pt")
        save_file(model.state_dict(), "model.safetensors")
        model.load_state_dict(torch.load("best.pt"))
        os.remove("old.pt")
        shutil.rmtree("runs")
        print("step 1", file=open("log.txt", "w"))
        os.system("rm shell.txt")
        torch.save(model, "new.pt")
        """
    )
    assert (report["verdict"], report["plan"]["error"]) == ("fits", None)
    found = {str(path.relative_to(tmp_path)): path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    del found["train.py"]
    assert found == {name: f"precious {name}".encode() for name in names}
    assert any("best.pt" in note for note in report["notes"])


def test_only_an_allowed_folder_is_written(plan, tmp_path):
    (tmp_path / "cache").mkdir()
    source = "for name in ('cache/kept', 'dropped'):\n    open(name, 'w').close()\n"
    report = plan(source, "--gpu", "t4", "--allow-write", "cache", prelude="")
    assert (tmp_path / "cache" / "kept").exists() and not (tmp_path / "dropped").exists()
    assert "no process was seen" in report["summary"]


def test_the_scripts_own_error_is_shown_without_oomphs_frames(plan):
    report = plan("nn.Linear(4096, 4096).cuda()(torch.ones(1 << 20, 100, device='cuda'))\n")
    assert (report["verdict"], report["status"]) == ("cannot-tell", 3)
    assert "train.py:3" in report["summary"] and "100" in report["summary"]
    assert "Traceback" in report["plan"]["error"] and "probe" not in report["plan"]["error"]


def test_an_operation_with_no_shape_function_is_named_with_its_line(plan):
    report = plan(
        """
        torch.library.define("vendor::fused", "(Tensor x) -> Tensor")
        torch.ops.vendor.fused(torch.ones(1 << 28, device="cuda"))
        """
    )
    assert report["verdict"] == "cannot-tell"
    assert "vendor::fused" in report["summary"] and "train.py:4" in report["summary"]


def test_a_stalled_job_is_stopped_and_says_where(plan):
    report = plan(
        "import threading; print('starting', flush=True)\nthreading.Event().wait()\n",
        "--gpu",
        "t4",
        "--timeout",
        "3",
        prelude="",
    )
    assert report["verdict"] == "cannot-tell"
    assert "train.py:2" in report["summary"] and "wait()" in report["summary"]
    assert not report["plan"].get("error")  # the limit was oomph's


def test_an_old_pytorch_is_told_how_to_plan(plan, tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2.0.1'\nclass Tensor: pass\n")
    report = plan("import torch\n", prelude="")
    assert "needs PyTorch 2.1 " in report["summary"] and "2.0.1" in report["summary"]


def test_with_no_card_named_the_common_ones_that_fit_are_listed(tmp_path):
    (tmp_path / "train.py").write_text(PRELUDE + "nn.Linear(1 << 16, 1 << 16).cuda()\n")
    done = oomph("plan", "--", sys.executable, "train.py", cwd=tmp_path)
    if "this machine's" in done.stdout:
        pytest.skip("this machine has a GPU")
    assert done.returncode == 0 and done.stdout.startswith("Fits")
    text = " ".join(done.stdout.split())
    assert "RTX 4090 24GB fits" in text and "T4 16GB does not fit" in text


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("--gpu", "t4", "--memory", "8GiB", "--", "python"), "only one"),
        (("--gpu", "rtx 3061", "--", "python"), "Did you mean"),
        (("--gpu", "t4", "--", "python", "-uI", "train.py"), "would really run"),
        (("--gpu", "t4", "--", "no-such-program"), "not found"),
        (("--gpu", "t4", "--", "SEED=1", "python"), "SEED=1 oomph plan"),
        (("--gpu", "t4", "--", "python train.py"), "Leave out the quotes"),
        (("--memory", "8", "--", "python"), "Write 8GiB"),
        (("no-such-program", "--gpu=t4"), "goes to the job"),
    ],
)
def test_wrong_usage_is_explained(arguments, complaint):
    done = oomph("plan", *arguments)
    assert done.returncode == 2 and complaint in done.stderr and "Traceback" not in done.stderr


_TOO_LARGE = """
    model = nn.Sequential(nn.Conv2d(3, 64, 3), {layer}, nn.Conv2d(64, 64, 3)).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for _ in range(3):
        model(torch.ones(64, 3, 1024, 1024, device="cuda")).square().mean().backward()
        optimizer.step()
"""


@pytest.mark.parametrize(
    ("layer", "results", "card", "suggested"),
    [
        ("nn.BatchNorm2d(64)", "different", ("--gpu", "t4"), "--gpu t4"),
        ("nn.ReLU()", "rounding", ("--memory", "8GiB"), "--memory 8GiB"),
    ],
)
def test_advice_knows_of_batch_norm_and_keeps_the_card(plan, layer, results, card, suggested):
    finding = plan(_TOO_LARGE.format(layer=layer), *card)["findings"][0]
    assert {remedy["slug"]: remedy["results"] for remedy in finding["remedies"]}["accumulate-gradients"] == results
    assert finding["next_step"]["command"].startswith(f"oomph fit {suggested} -- ")
    assert "usual arguments" not in finding["next_step"]["why"]


def test_a_library_installed_beside_the_script_is_not_the_users_code(plan, tmp_path):
    (tmp_path / "layers.py").write_text("def grown(x):\n    return x.repeat(1 << 20)\n")
    (tmp_path / "layers-1.dist-info").mkdir()
    (tmp_path / "layers-1.dist-info" / "RECORD").write_text("layers.py,sha256=x,1\n")
    report = plan("import layers\nkept = layers.grown(torch.ones(1 << 10, device='cuda'))\n")
    assert "layers.py" not in str(report) and "train.py" in str(report["peak"])


@pytest.mark.parametrize("start", [["env", "-", "A=1"], ["/usr/bin/env", "-i"]])
def test_an_env_that_would_keep_oomph_out_is_refused(start):
    done = oomph("plan", "--gpu", "t4", "--", *start, sys.executable, "-c", "pass")
    assert done.returncode == 2 and "would really run" in done.stderr


def test_a_job_that_asks_for_a_fresh_seed_gets_the_same_one_each_time(plan):
    source = """
        import pickle, random, numpy as np
        pickle.dumps((random.seed, np.random.seed))
        random.seed(), np.random.seed(None)
        drawn = random.random(), np.random.rand()
        random.seed(1), np.random.seed(seed=1)
        raise SystemExit(f"the same: {drawn == (random.random(), np.random.rand())}")
        """
    assert "the same: True" in plan(source, prelude="")["plan"]["error"]
