"""Jobs that catch their own out-of-memory errors."""

import textwrap

import pytest

from oomph.probe.dry.handlers import adapting_handler_in, handler_in
from tests.plan.conftest import PRELUDE
from tests.support import GIB

# A row takes 48 KiB in backward, so a T4 has room for some 300,000.
JOB = f"""{PRELUDE}
model = nn.Sequential(nn.Linear(64, 4096), nn.ReLU(), nn.Linear(4096, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters())
def step(rows):
    optimizer.zero_grad()
    model(torch.ones(rows, 64, device="cuda")).mean().backward()
    optimizer.step()
"""


def test_accelerates_search_for_a_batch_size_is_followed(plan):
    source = """
        from accelerate.utils import find_executable_batch_size
        @find_executable_batch_size(starting_batch_size=1 << 20)
        def train(rows):
            for _ in range(100):
                step(rows)
        train()
        """
    report = plan(source, prelude=JOB)
    assert report["verdict"] == "fits" and "lowers" in report["summary"]
    assert 12 * GIB < report["peak"]["tensor_bytes"] < report["peak"]["high_bytes"] <= 15 * GIB


def test_a_search_that_tries_less_than_training_needs_does_not_fit(plan):
    source = """
        rows = 1 << 22
        while True:
            try:
                with torch.no_grad():
                    model(torch.ones(rows, 64, device="cuda"))
                break
            except torch.OutOfMemoryError:
                rows = rows * 9 // 10
        step(rows)
        """
    report = plan(source, prelude=JOB)
    assert report["verdict"] == "does-not-fit" and report["peak"]["tensor_bytes"] < 22 * GIB


@pytest.mark.parametrize(
    ("sizes", "verdict"), [("[1 << 21, 1 << 21]", "does-not-fit"), ("[8, 1 << 21, 8]", "cannot-tell")]
)
def test_skipping_a_batch_is_not_fitting(plan, sizes, verdict):
    source = f"""
        for rows in {sizes}:
            try:
                step(rows)
            except RuntimeError:
                continue
        """
    report = plan(source, prelude=JOB)
    assert report["verdict"] == verdict
    assert (report["peak"]["tensor_bytes"] > 90 * GIB) == (verdict == "does-not-fit")


@pytest.mark.parametrize(
    ("loop", "handler", "adapts"),
    [
        ("while True:", "torch.cuda.OutOfMemoryError: size //= 2", True),
        ("if True:", "RuntimeError: train(size // 2)", True),
        ("while True:", "(ValueError, RuntimeError): job.batch = max(job.batch // 2, 1)", True),
        ("while True:", "RuntimeError: size = smaller.pop()", True),
        ("if True:", "torch.OutOfMemoryError: return False", False),
        ("for batch in data:", "RuntimeError as error: text = str(error); loss = torch.zeros(())", False),
        ("for batch in data:", "RuntimeError: torch.cuda.empty_cache()", False),
        ("for size in sizes:", "Exception: break", True),
        ("for batch in data:", "RuntimeError: skipped += 1; loss = None", False),
        ("if True:", "torch.OutOfMemoryError: print('no')", False),
        ("if True:", "Exception as error: print(error)", None),
        ("while True:", "RuntimeError: size //= 2; raise", None),
        ("while True:", "RuntimeError: sys.exit(1)", None),
        ("while True:", "KeyboardInterrupt: break", None),
    ],
)
def test_a_handler_is_read_for_what_it_would_do(tmp_path, loop, handler, adapts):
    path = tmp_path / "train.py"
    source = f"""\
        def main():
            {loop}
                try:
                    loss = train(size)
                    torch.cuda.empty_cache()
                except {handler}
        """
    path.write_text(textwrap.dedent(source))
    found = handler_in(((str(path), 4),))
    assert (found and found.adapts) == adapts


def test_a_handler_that_adapts_is_found_beyond_one_that_does_not(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        "try:\n    match()\nexcept OutOfMemoryError:\n    pass\n"
        "while True:\n    try:\n        step(rows)\n        break\n    except RuntimeError:\n        rows //= 2\n"
    )
    inner, outer = (str(script), 2), (str(script), 7)
    assert not handler_in((inner, outer)).adapts and adapting_handler_in((inner,)) is None
    assert adapting_handler_in((inner, outer)).users_place == (str(script), 9)
