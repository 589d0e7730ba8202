"""Growth is told from its look-alikes at the steps where the probe looks."""

from hypothesis import given
from hypothesis import strategies as st

from oomph.sources.live.trends import rate_of

RUNS = st.integers(40, 1_000_000)


def rate(size_at, steps):
    checkpoints = [4]
    while (following := max(checkpoints[-1] + 1, int(checkpoints[-1] * 1.2))) <= steps:
        checkpoints.append(following)
    return rate_of([(step, size_at(step)) for step in checkpoints], steps)


@given(RUNS, st.integers(1, 10**9), st.floats(0, 0.3))
def test_a_leak_is_found_with_its_rate(steps, size, start):
    assert rate(lambda step: size * max(step - int(start * steps), 0), steps) == size


@given(st.integers(10, 5000), st.integers(8, 500))
def test_a_leak_of_once_an_epoch_is_found(epoch, epochs):
    assert rate(lambda step: step // epoch * 1000, epoch * epochs)


@given(RUNS, st.floats(0, 0.55))
def test_a_cache_that_has_filled_is_not_growth(steps, full):
    assert rate(lambda step: min(step, int(full * steps)), steps) is None


@given(st.integers(10, 5000), st.integers(2, 500))
def test_what_is_emptied_each_epoch_is_not_growth(epoch, epochs):
    assert rate(lambda step: step % epoch, epoch * epochs) is None


@given(RUNS, st.floats(0, 1))
def test_one_jump_is_not_growth(steps, at):
    assert rate(lambda step: 10**9 * (step > at * steps), steps) is None
