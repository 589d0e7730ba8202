"""Sizes that depend on values: computed where the data alone decide, and else bounded."""

from tests.plan.conftest import judged
from tests.support import GIB, MIB

FEATURES = """
    images = torch.arange(1 << 21, device="cuda").float()[:, None].repeat(1, 8)
    features = nn.Linear(8, 256).cuda()(images)  # 2 GiB
    """


def test_a_mask_from_the_data_alone_is_computed_and_a_sampler_caps_one_from_the_model(plan):
    source = """
    by_data = features[(images / 2).mean(1) < 10_000]
    keep = torch.zeros(len(images), dtype=torch.uint8, device="cuda")
    hard = torch.zeros_like(keep)
    keep[torch.where(features[:, 0] > 0)[0][:8192]] = 1
    hard.scatter_(0, features[:, 1].topk(24_576).indices, 1)
    by_model = features[(keep | hard).bool()]
    by_data @ by_model.T
    """
    report = plan(FEATURES + source)
    assert (report["verdict"], report["peak"]["largest"][0]["shape"]) == ("fits", [20_000, 32_768])


def test_a_bound_keeps_what_is_certain_and_gives_no_firm_finding(dry_run):
    run = dry_run(FEATURES + "chosen = features[features[:, 0] > 0]\n    (chosen @ chosen.T).sum().backward()")
    report = judged(run, "15GiB")
    assert [(found.steers, found.site.line) for found in report.plan.made_up] == [("shape", 5)]
    assert report.verdict == "cannot-tell" and "train.py:5" in report.summary
    assert 2 * GIB + 110 * MIB < report.peak.low_bytes < 3 * GIB
    assert {finding.certainty for finding in report.findings} == {"suspected"}

    report = judged(run, "2GiB")
    assert report.verdict == "does-not-fit" and "at least" in report.summary
    assert report.peak.total_bytes < 3 * GIB
