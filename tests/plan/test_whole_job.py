"""Turns of loops are skipped, and yet what happens late is seen."""

import pytest

from tests.plan.conftest import PRELUDE, phases
from tests.support import GIB, MIB, slugs

STEP = (
    PRELUDE
    + """model = nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.Adam(model.parameters())
def step(rows=8):
    output = model(torch.ones(rows, 1024, device="cuda"))
    output.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    return output.detach()
def evaluate(gibibytes):
    model.eval()
    with torch.no_grad():
        model(torch.ones(gibibytes << 17, 1024, device="cuda"))
    model.train()
"""
)


def test_periodic_work_is_run_only_if_the_job_would_get_to_it(plan):
    report = plan(
        """
        count = 0
        for epoch in range(100):
            for batch in range(50):
                step()
                count += 1
                if count % 3000 == 0:
                    evaluate(2)
                if batch % 500 == 499:
                    evaluate(40)
            if epoch % 7 == 6:
                step(1 << 17)
            if epoch == 1000:
                evaluate(50)
        """,
        prelude=STEP,
    )
    assert report["verdict"] == "fits"
    assert phases(report)["evaluation"] == pytest.approx(2 * GIB, rel=0.05)
    assert phases(report)["forward"] == pytest.approx(GIB, rel=0.05)
    assert report["plan"]["steps_run"] < 60 < 4900 < report["plan"]["steps"]
    assert [lines["line"] for lines in report["plan"]["unreached"]] == [24, 28]


def test_a_while_loop_is_cut_and_a_late_stage_is_entered(plan):
    report = plan(
        """
        count = 0
        while True:
            step()
            count += 1
            if count > 50_000:
                evaluate(20)
            if count >= 100_000:
                break
        """,
        prelude=STEP,
    )
    assert (report["verdict"], report["peak"]["phase"]) == ("does-not-fit", "evaluation")


def test_a_counter_that_lags_behind_cut_epochs_still_gets_to_its_late_work(plan):
    report = plan(
        """
        count = 0
        while count < 400:
            for batch in range(200):
                step()
                count += 1
                if count % 350 == 0:
                    evaluate(20)
        """,
        prelude=STEP,
    )
    assert report["verdict"] == "does-not-fit"


def test_every_experiment_in_a_list_is_run(plan):
    report = plan(
        """
        for rows in [8, 8, 8, 8, 8, 1 << 22, 8, 8]:
            for _ in range(1000):
                step(rows)
        """,
        prelude=STEP,
    )
    assert report["verdict"] == "does-not-fit"


def test_growth_is_carried_to_the_step_at_which_it_runs_out(plan):
    report = plan(
        """
        kept = []
        for epoch in range(50):
            for batch in range(1000):
                kept.append(step(256))
        """,
        prelude=STEP,
    )
    assert (report["verdict"], slugs(report)[0]) == ("does-not-fit", "tensor-leak")
    assert report["peak"]["tensor_bytes"] == pytest.approx(50_000 * MIB, rel=0.005)
    room = report["plan"]["device"]["memory_bytes"] // MIB - 400
    assert report["plan"]["runs_out_at_step"] == pytest.approx(room, rel=0.02)


def test_growth_stops_at_a_deques_limit_and_at_a_list_that_is_emptied(plan):
    report = plan(
        """
        import collections
        replay = collections.deque(maxlen=5000)
        for batch in range(1_000_000):
            replay.append(step(256))
        for epoch in range(100):
            kept = []
            for batch in range(3000):
                kept.append(step(256))
        """,
        prelude=STEP,
    )
    assert report["verdict"] == "fits"
    assert report["peak"]["tensor_bytes"] == pytest.approx(8000 * MIB, rel=0.02)


def test_growth_without_end_is_never_called_a_fit(plan):
    report = plan("kept = []\nwhile True:\n    kept.append(step(256))\n", prelude=STEP)
    assert (report["verdict"], report["status"]) == ("cannot-tell", 3)
    assert "near step 14," in report["summary"]


def test_work_behind_a_made_up_value_is_a_doubt(plan):
    report = plan(
        """
        for batch in range(1000):
            if step().mean() > 100:
                evaluate(50)
            if step().mean().item() < 0.001:
                print("converged")
        """,
        prelude=STEP,
    )
    assert report["verdict"] == "cannot-tell"
    assert "train.py:17" in report["summary"]
    assert [(found["steers"], found["site"]["line"]) for found in report["plan"]["made_up"]] == [
        ("branch", 17),
        ("branch", 19),
    ]


def test_an_evaluation_whose_results_must_be_whole_is_run_whole(plan):
    report = plan(
        """
        import io
        step()
        with torch.no_grad():
            found = io.StringIO()
            for batch in range(100):
                row = model(torch.ones(1, 1024, device="cuda"))
                print(sum([row.sum()] * 100).item(), file=found)
        assert len(found.getvalue().split()) == 100
        """,
        prelude=STEP,
    )
    assert (report["verdict"], report["plan"]["cut_loops"]) == ("fits", [])
