"""What happens late is seen, whatever sets it off, and healthy jobs are left unharmed."""

from benchmarks.plan_schedules import results
from tests.plan.whole_jobs import FIRST_LINE, healthy, late, reports, trainers


def unexpected(jobs, folder, verdict):
    found = reports(jobs, folder)
    return {name: report.summary for name, report in found.items() if report.verdict != verdict or report.plan.error}


def test_a_job_that_runs_out_late_does_not_fit(tmp_path):
    assert unexpected(late.DO_NOT_FIT, tmp_path, "does-not-fit") == {}


def test_what_cannot_be_foreseen_is_a_doubt_that_names_a_line_of_the_job(tmp_path):
    for name, report in reports(late.MAY_NOT_FIT, tmp_path).items():
        assert (report.verdict, report.plan.error) == ("cannot-tell", None), name
        assert int(report.summary.partition(".py:")[2][:2]) >= FIRST_LINE, name


def test_a_healthy_job_fits_and_computes_what_it_would(tmp_path):
    assert unexpected(healthy.FIT, tmp_path, "fits") == {}


def test_the_trainers_and_lightnings_loops_are_followed(tmp_path):
    found = reports(trainers.DO_NOT_FIT | trainers.FIT, tmp_path, "import lightning; from transformers import Trainer")
    wanted = dict.fromkeys(trainers.DO_NOT_FIT, ("does-not-fit", None)) | dict.fromkeys(trainers.FIT, ("fits", None))
    assert {name: (report.verdict, report.plan.error) for name, report in found.items()} == wanted


def test_jobs_with_random_schedules_agree_with_their_real_runs():
    for result in results(range(1000, 1006)):
        assert (result.when_too_small, result.when_ample) == ("does-not-fit", "fits"), result
        assert result.steps_run < result.steps, result
