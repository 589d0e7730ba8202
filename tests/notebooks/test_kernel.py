"""`%load_ext oomph`, in a real kernel."""

import re
import sys
from collections import defaultdict

import pytest

from tests.notebooks.support import MODEL

CRASH = """
import weakref
def train():
    hidden = torch.ones(2**22, requires_grad=True).exp()
    global alive
    alive = weakref.ref(hidden)
    return torch.empty(2**50)
train()"""
TRAINING = """for step in range(1000):
    loss = model(torch.randn(batch_size, 256, device="cuda")).mean()
    loss.backward()
    optimizer.step()"""


class Kernel:
    def __init__(self, client):
        self._client = client

    def run(self, code, cell=None):
        """What the cell showed, by its kind. Text has its line breaks as spaces."""
        content = {"code": code, "silent": False, "store_history": True, "stop_on_error": False}
        request = self._client.session.msg("execute_request", content, metadata={"cellId": cell})
        self._client.shell_channel.send(request)
        shown = defaultdict(str)
        while (message := self._client.get_iopub_msg(timeout=300))["content"].get("execution_state") != "idle" or (
            message["parent_header"].get("msg_id") != request["msg_id"]
        ):
            content = message["content"]
            shown["text"] += content.get("text", "") + content.get("data", {}).get("text/plain", "")
            shown["page"] += content.get("data", {}).get("text/html", "")
            shown["error"] += content.get("ename", "")
        while (reply := self._client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != request["msg_id"]:
            pass
        shown["new cell"] = "".join(payload["text"] for payload in reply["content"].get("payload", ()))
        print(shown["text"])
        shown["text"] = re.sub(r"\s+", " ", shown["text"])
        return shown


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    from jupyter_client import KernelManager

    for name in ("IPYTHONDIR", "JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    manager = KernelManager()
    assert manager.kernel_spec.argv[0] in ("python", sys.executable)
    manager.start_kernel(cwd=str(tmp_path))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(timeout=120)
        yield Kernel(client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_crash_is_explained_after_the_fact_and_its_traceback_is_freed(kernel):
    kernel.run("import torch\nloss = model = torch.nn.Linear(2048, 4096, bias=False)")
    kernel.run("loss = model(torch.ones(2048, requires_grad=True))\ntorch.ones(2**21)")
    assert kernel.run(CRASH)["error"] == "RuntimeError"
    shown = kernel.run("%load_ext oomph")
    assert "Your line In[3], line 7 in train return torch.empty(2**50)" in shown["text"]
    assert "model 32 MiB, from In[1], line 2 Out[2] 8 MiB" in shown["text"]
    assert "traceback still holds 16 MiB" in shown["text"] and "%oomph free" in shown["page"]
    assert "ipykernel_" not in shown["text"] + shown["page"]
    assert kernel.run("alive() is None")["text"] == "False"
    assert "held 16 MiB" in kernel.run("%oomph free")["text"]
    assert kernel.run("alive() is None, model.in_features")["text"] == "(True, 2048)"
    assert "nothing to free" in kernel.run("%oomph free")["text"]

    assert kernel.run("memory_bank")["text"] == ""
    shown = kernel.run("try:\n    train()\nexcept RuntimeError as error:\n    raise MemoryError from error")
    assert shown["error"] == "MemoryError" and "traceback still holds 16 MiB" in shown["text"]
    kernel.run("%oomph free")
    assert kernel.run("alive() is None")["text"] == "True"
    assert "line 3 torch.empty(2**51)" in kernel.run("%%time\nx = 1\ntorch.empty(2**51)")["text"]


def test_the_cells_so_far_are_planned_and_fixed(kernel):
    kernel.run("%load_ext oomph")
    assert "No cell has run yet" in kernel.run("%oomph plan --gpu t4")["text"]
    kernel.run("batch_size = 2", cell="settings")
    kernel.run("steps = 5\nprint(typo)\nraise SystemExit")
    kernel.run("rows = 4096")
    kernel.run("assert steps\nbatch_size = 65536\nassert rows", cell="settings")
    shown = kernel.run(f"%%oomph fit --memory 4GiB --vary batch_size --write\n{MODEL}\n{TRAINING}")
    assert "It fits with an edit" in shown["text"] and "Your line In[7], line 7" in shown["text"]
    assert "fresh run of In[4], In[5], In[6], In[7]." in shown["text"]
    assert "--- In[6] +++ In[6] @@ -1,3 +1,3 @@ assert steps -batch_size = 65536 +batch_size = " in shown["text"]
    assert re.fullmatch(r"# in place of In\[6]\nassert steps\nbatch_size = \d{4,5}\nassert rows", shown["new cell"])
    assert shown["page"].startswith("<iframe") and ".ipynb" not in shown["page"] + shown["text"]
    assert kernel.run("'torch' in dir()")["text"] == "False"

    for line, answer in (("plan --gpu t44", "t44"), ("plan --gpus", "requires an argument"), ("fit '", "quotation")):
        shown = kernel.run(f"%oomph {line}")
        assert answer in shown["text"] and not shown["error"]


@pytest.mark.wide
def test_a_plan_leaves_out_the_cells_that_it_is_told_to(kernel):
    kernel.run("raise ValueError")
    kernel.run("%load_ext oomph")
    kernel.run("import os\nassert 'OOMPH_PLAN' not in os.environ")
    kernel.run("batch_size = 65536")
    shown = kernel.run(f"%%oomph plan --memory 4GiB --no-fix\n{MODEL}\n{TRAINING}")
    assert "the job failed at In[3], line 2 with AssertionError" in shown["text"]
    shown = kernel.run("%oomph plan --memory 4GiB --no-fix --skip 3")
    assert shown["text"].startswith("Does not fit") and "%oomph fit --memory 4GiB --skip 3 " in shown["text"]
