"""The virtual GPU behaves as a real one does. Most checks are assertions inside the job, which must not fail."""

import sys

import pytest

from tests.plan.conftest import SCRIPTS, judged, planned
from tests.support import MIB


def test_a_script_cannot_tell_that_its_gpu_is_virtual():
    report = planned("--gpu", "a100", "--", sys.executable, SCRIPTS / "behaviour.py")
    assert report["plan"]["error"] is None
    assert any("torch.compile" in note for note in report["notes"])


def test_fragmentation_is_predicted_and_expandable_segments_cure_it(plan):
    source = """
        def take(mebibytes):
            return torch.empty(mebibytes << 20, dtype=torch.uint8, device="cuda")
        take(10_000)
        first, pinned = take(5000), take(100)
        del first
        second = take(6000)
        """
    report = plan(source)
    assert (report["verdict"], report["findings"][0]["slug"]) == ("does-not-fit", "fragmentation")
    assert plan(source, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})["verdict"] == "fits"


def test_two_gpus_in_one_process_are_counted_apart(plan):
    report = plan(
        """
        first, second = nn.Linear(4096, 4096, bias=False).to("cuda:0"), nn.Linear(4096, 8192, bias=False).to("cuda:1")
        second(first(torch.ones(2, 4096, device=0)).to(1)).sum().backward()
        assert (first.weight.grad.device.index, second.weight.grad.device.index) == (0, 1)
        """,
        *("--gpu", "t4", "--gpus", "2"),
    )
    assert report["plan"]["error"] is None
    assert [found["tensor_bytes"] // MIB for found in report["plan"]["devices"]] == [128 + 16, 256 + 16]


# 128 MiB of weights. DDP adds a copy of the gradients; FSDP halves the state. AdamW has one temporary; cuBLAS takes 16.
@pytest.mark.parametrize(("kind", "mebibytes"), [("ddp", 6 * 128 + 16), ("fsdp", 5 * 64 + 16), ("shard", 5 * 64 + 16)])
def test_each_rank_under_torchrun_has_its_own_figure(kind, mebibytes):
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2")
    report = planned("--gpu", "t4", "--", *torchrun, SCRIPTS / "parallel.py", kind)
    assert report["verdict"] == "fits"
    found = [(device["rank"], device["tensor_bytes"] // MIB) for device in report["plan"]["devices"]]
    assert found == [(0, mebibytes), (1, mebibytes)]


def test_devices_mix_and_kernels_allocate_as_on_a_real_gpu():
    report = planned("--gpu", "a100", "--gpus", "2", "--", sys.executable, SCRIPTS / "placement.py")
    assert (report["plan"]["error"], report["verdict"]) == (None, "fits")
    assert not any("torch.compile" in note for note in report["notes"])


@pytest.mark.wide
def test_hopper_prefers_cudnn_attention_and_a_mask_that_steers_a_model_is_computed(plan):
    source = """
        class Masked(nn.Linear):
            def forward(self, x, mask):
                return super().forward(x if (mask == 1).all() else x.repeat(2, 1))
        Masked(8, 8).cuda()(torch.ones(4, 8).cuda(), torch.ones(512, 512, device="cuda")).sum().backward()
        query, key = (torch.ones(1, heads, 4096, 64, dtype=torch.float16, device="cuda") for heads in (8, 2))
        mask = torch.zeros(4096, 4096, dtype=torch.float16, device="cuda")
        nn.functional.scaled_dot_product_attention(query, key, key, mask, enable_gqa=True)
        """
    report = plan(source, "--gpu", "h100")
    assert (report["verdict"], report["plan"]["made_up"]) == ("fits", [])
    assert report["peak"]["tensor_bytes"] < 200 * MIB  # the scores alone would take 512


def test_the_headline_is_what_is_needed_or_the_cap_and_not_what_a_cache_would_take(dry_run):
    run = dry_run(
        """
        torch.cuda.set_per_process_memory_fraction(0.5)
        for size in range(500, 1000, 4):
            kept = torch.empty(size << 20, dtype=torch.uint8, device="cuda")
        """
    )
    tight, ample = judged(run, "3GiB"), judged(run, "160GiB")
    assert (tight.verdict, tight.findings[0].slug, ample.verdict) == ("does-not-fit", "memory-cap", "fits")
    assert "its own cap of 1.50 GiB" in tight.summary and "train.py:3" in tight.summary
    for report in (tight, ample):
        assert report.peak.total_bytes < report.peak.tensor_bytes + 512 * MIB


def test_weights_in_a_mapped_file_count_on_the_cpu(plan, tmp_path):
    (tmp_path / "weights").write_bytes(bytes(4 * MIB))
    source = """
        layer = nn.Linear(1024, 1024, bias=False, device="meta")
        storage = torch.UntypedStorage.from_file("weights", nbytes=4 << 20)
        layer.weight = nn.Parameter(torch.empty(0).set_(storage).view(1024, 1024))
        layer(torch.ones(1024))
        """
    assert plan(source, "--device", "cpu", "--memory", "1GiB")["peak"]["by_role"]["parameters"] == 4 * MIB


def test_a_generation_reaches_its_length_limit_without_running_every_token():
    report = planned("--gpu", "a100", "--", sys.executable, SCRIPTS / "generation.py")
    assert (report["plan"]["error"], report["verdict"]) == (None, "fits")
    assert report["peak"]["by_role"]["activations"] > 2 * 2 * 64 * 2 * 2004 * 64 * 4  # the longest cache


def test_a_generation_by_hand_counts_its_cache_and_what_is_computed_from_it(plan):
    source = """
        model, token = nn.Linear(1024, 1024).cuda(), torch.ones(32, 1, 1024, device="cuda")
        cache = [token] * 4
        with torch.no_grad():
            for _ in range(8191):
                token = model(token)
                for layer in range(4):
                    cache[layer] = torch.cat([cache[layer], token], 1)
                    cache[layer].repeat(3, 1, 1)
                if not (token > 0).any():
                    break
        """
    report = plan(source)
    assert report["plan"]["cut_loops"]
    assert report["peak"]["tensor_bytes"] == pytest.approx((4 + 3) * 1024 * MIB, rel=0.02)
