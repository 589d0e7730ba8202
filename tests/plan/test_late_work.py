"""TensorFlow, Keras and JAX jobs are seen whole. benchmarks/plan_late_work.py has every job, on every version."""

import sys

import pytest

from benchmarks.plan_late_work import faults_in
from tests.plan.conftest import SCRIPTS
from tests.support import python_for


def test_keras_2_meets_every_example_callback_and_validation():
    command = (python_for("tf1"), SCRIPTS / "late_keras.py", "tensorflow.keras")
    assert faults_in(command, [1001, 1002, 1005, 1006, 1007, 1009]) == []


def test_keras_3_meets_every_example_and_callback():
    assert faults_in((sys.executable, SCRIPTS / "late_keras.py", "keras"), [1001, 1003]) == []


def test_a_sessions_steps_and_iterators_move_on_with_the_skipped_turns():
    script = SCRIPTS / "tensorflow" / "late_sessions.py"
    assert faults_in((python_for("tf1"), script), [1001, 1002, 1003, 1004, 1005, 1008, 1010]) == []


def test_the_count_in_a_jax_state_moves_on_with_the_skipped_turns():
    assert faults_in((sys.executable, SCRIPTS / "jax" / "late.py"), [1001, 1002]) == []


def test_outputs_that_are_joined_are_carried_forward_although_small_ones_grow_unevenly(plan):
    report = plan(
        """
        model = nn.Linear(64, 2**20).cuda().eval()
        outputs, scores = torch.empty(0, 2**20).cuda(), torch.empty(0).cuda()
        with torch.no_grad():
            for x in torch.utils.data.DataLoader(torch.zeros(40000, 64), batch_size=2):
                y = model(x.cuda())
                outputs, scores = torch.cat([outputs, y]), torch.cat([scores, y[0, :50]])
        """
    )
    assert report["peak"]["tensor_bytes"] == pytest.approx(2 * 40000 * 4 * 2**20, rel=0.02)
    assert report["findings"][0]["slug"] == "tensor-leak"
