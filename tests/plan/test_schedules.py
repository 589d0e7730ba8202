"""What happens late is seen, whatever sets it off, and healthy jobs are left unharmed. The benchmarks run more."""

import pytest

from benchmarks.plan_idioms import misses
from benchmarks.plan_schedules import results


@pytest.mark.wide
def test_jobs_in_many_idioms_get_the_verdicts_that_they_deserve():
    assert misses(every=3) == {}


def test_jobs_with_random_schedules_agree_with_their_real_runs():
    for result in results(range(1000, 1005)):
        assert result.when_too_small != "fits" and result.when_ample == "fits", result
        assert result.steps_run < result.steps, result
