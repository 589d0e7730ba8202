"""Sizes that depend on values: computed where the data alone decide, and else bounded."""

from tests.support import GIB, MIB

PAIRS = """
    images = torch.arange(1 << 21, device="cuda").float()[:, None].repeat(1, 8)
    features = nn.Linear(8, 256).cuda()(images)  # 2 GiB
    {}
    chosen = features[keep]
    (chosen @ chosen.T).sum().backward()
    """


def largest_square(report):
    shapes = [found["shape"] for found in report["peak"]["largest"]]
    return max(shape[0] for shape in shapes if shape == [*shape[:1]] * 2 and shape)


def test_a_large_mask_from_the_data_alone_is_computed(plan):
    report = plan(PAIRS.format("keep = (images / 2).mean(1) < 16_384"))
    assert (report["verdict"], report["plan"]["made_up"]) == ("fits", [])
    assert largest_square(report) == 32_768


def test_a_sampler_caps_a_mask_that_the_model_decides(plan):
    sampler = """keep = torch.zeros(len(images), dtype=torch.uint8, device="cuda")
    hard = torch.zeros_like(keep)
    keep[torch.where(features[:, 0] > 0)[0][:8192]] = 1
    hard.scatter_(0, features[:, 1].topk(24_576).indices, 1)
    keep = (keep | hard).bool()"""
    report = plan(PAIRS.format(sampler))
    assert (report["verdict"], largest_square(report)) == ("fits", 32_768)


def test_a_bound_keeps_what_is_certain_and_gives_no_firm_finding(plan):
    source = PAIRS.format("keep = features[:, 0] > 0")
    report = plan(source)
    assert [(found["steers"], found["site"]["line"]) for found in report["plan"]["made_up"]] == [("shape", 6)]
    assert report["verdict"] == "cannot-tell" and "train.py:6" in report["summary"]
    assert 2 * GIB + 256 * MIB < report["peak"]["low_bytes"] < 3 * GIB
    assert {finding["certainty"] for finding in report["findings"]} == {"suspected"}

    report = plan(source, "--memory", "2GiB")
    assert report["verdict"] == "does-not-fit" and "at least" in report["summary"]
    assert report["peak"]["total_bytes"] < 3 * GIB
