"""Libraries that bring their own kernels or fetch their own weights. tests/libraries has those that CI lacks."""

import json
import re
import struct
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.plan.conftest import SCRIPTS, planned
from tests.support import MIB

WEIGHTS = 16 * MIB
TENSORS = {
    "weight": {"dtype": "F32", "shape": [WEIGHTS // 4], "data_offsets": [0, WEIGHTS]},
    "settings": {"dtype": "U8", "shape": [4], "data_offsets": [WEIGHTS, WEIGHTS + 4]},
}
HEADER = json.dumps(TENSORS).encode()
CHECKPOINT = struct.pack("<Q", len(HEADER)) + HEADER + b"\1" * WEIGHTS + b"true"


def test_transformers_needs_neither_weights_nor_flash_attention(tmp_path):
    report = planned("--gpu", "a100-40gb", "--", sys.executable, SCRIPTS / "fine_tuning.py", cwd=tmp_path)
    assert (report["plan"]["error"], report["verdict"]) == (None, "fits")
    notes = " ".join(report["notes"])
    assert all(words in notes for words in ("The weights of tied were not read", "stood in for", "every expert"))


def test_a_package_that_needs_a_gpu_is_stood_in_for_only_if_the_job_fails_without_it(plan):
    source = """
        from importlib.metadata import version
        from importlib.util import find_spec
        assert not find_spec("xformers")
        from flash_attn import flash_attn_qkvpacked_func
        from flash_attn.layers.rotary import apply_rotary_emb
        assert version("flash_attn") > "2"
        qkv = torch.ones(2, 8192, 3, 8, 64, dtype=torch.float16, device="cuda", requires_grad=True)
        flash_attn_qkvpacked_func(qkv, causal=True).sum().backward()
        apply_rotary_emb(qkv)
        """
    report = plan(source, "--gpu", "a100-40gb")
    assert report["plan"]["error"] is None and 96 * MIB < report["peak"]["tensor_bytes"] < 256 * MIB
    assert report["verdict"] == "cannot-tell" and "flash_attn.layers.rotary.apply_rotary_emb" in report["summary"]


@pytest.fixture
def hub():
    """A hub with one checkpoint under every name. It gives its address, and the sizes of what it has sent."""
    sent = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self, body=CHECKPOINT, status=200):
            self.send_response(status)
            for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": len(body)}.items():
                self.send_header(name, str(value))
            self.end_headers()

        def do_GET(self):
            span = re.findall(r"\d+", self.headers.get("Range", ""))
            body = CHECKPOINT[int(span[0]) : int(span[1]) + 1] if span else CHECKPOINT
            self.do_HEAD(body, 206 if span else 200)
            sent.append(len(body))
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", sent
        server.shutdown()


def test_only_a_models_header_is_fetched_and_no_hollow_file_is_kept(plan, hub, tmp_path):
    source = """
        def ends_of(**options):
            return open(hf_hub_download("a/b", "model.safetensors", **options), "rb").read()[-5:]
        assert ends_of(cache_dir="kept") == ends_of(repo_type="dataset") == b"\\1true"
        assert ends_of() == b"\\0true"
        shutil.copy(hf_hub_download("a/b", "model.safetensors"), "kept/copy")
        """
    address, sent = hub
    (tmp_path / "kept").mkdir()
    env = {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "0"}
    prelude = "import shutil\nfrom huggingface_hub import hf_hub_download\n"
    report = plan(source, "--gpu", "t4", "--allow-network", "--allow-write", "kept", prelude=prelude, env=env)
    assert report["plan"]["error"] is None and 2 * WEIGHTS < sum(sent) < 2 * WEIGHTS + MIB
    assert not (tmp_path / "hub").exists() and not (tmp_path / "kept" / "copy").exists()
    assert [path.read_bytes() for path in tmp_path.glob("kept/**/model.safetensors")] == [CHECKPOINT]
