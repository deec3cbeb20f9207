"""What a team sees of its hidden run at each disclosure level."""

import pytest

from blindrun.access.visibility import Audience
from blindrun.models import Run
from blindrun.queries.run_detail import get_run_detail
from blindrun_runners.job import ExitStatus
from tests.support.bundles import SECRET

MEASUREMENTS = {"log": SECRET, "runtime_s": 12.345, "peak_memory_bytes": 123_456_789, "exit_code": 0}


def get_team_run_detail(run):
    return get_run_detail(Run.objects.get(pk=run.pk), Audience.TEAM)


def test_hidden_run_shows_only_status_before_release(scenario):
    scenario.submit()
    run = scenario.process_submission(error_count=3, **MEASUREMENTS)
    fields = get_team_run_detail(run).model_dump(exclude_defaults=True)
    assert fields == {
        "id": run.pk,
        "hidden": True,
        "status": "finished",
        "active": False,
        "disclosure": "word",
        "level": "hidden",
        "phase": "Test",
        "kind": "hidden",
        "data_version": 1,
    }
    assert get_run_detail(run, Audience.ORGANISER).log == SECRET


@pytest.mark.parametrize(
    ("outcome", "expected_status"),
    [
        ({"ending": ExitStatus.CRASHED, "detail": SECRET}, "crashed"),
        ({"ending": ExitStatus.TIMED_OUT}, "timed out"),
        ({"ending": ExitStatus.OUT_OF_MEMORY}, "out of memory"),
        ({"output": '{"id": "x", "label": "yes"}'}, "invalid output"),
    ],
)
def test_failed_hidden_run_shows_only_status_after_release(scenario, outcome, expected_status):
    scenario.update_phase(released=True)
    scenario.submit()
    fields = get_team_run_detail(scenario.process_submission(**outcome, **MEASUREMENTS)).model_dump(
        exclude_defaults=True
    )
    assert fields.keys() == {"id", "hidden", "status", "active", "disclosure", "level", "phase", "kind", "data_version"}
    assert fields["status"] == expected_status


def test_live_run_shows_only_the_rounded_ranking_metric(scenario):
    scenario.update_phase(released=True)
    scenario.submit()
    run_detail = get_team_run_detail(scenario.process_submission(error_count=3, **MEASUREMENTS))
    (result,) = run_detail.results
    assert result.model_dump()["metrics"] == {"macro_f1": {"value": 0.99, "low": 0.98, "high": 1.0}}
    assert result.slices == {}
    assert result.confusion is None
    assert run_detail.log is None
    assert run_detail.exit_code is None
    assert run_detail.usage is None


def test_retired_split_is_shown_in_full(scenario):
    scenario.update_phase(released=True)
    scenario.task.splits.update(retired=True)
    scenario.submit()
    run_detail = get_team_run_detail(scenario.process_submission(error_count=3, **MEASUREMENTS))
    assert run_detail.results[0].metrics["accuracy"].value == pytest.approx(397 / 400)
    assert run_detail.log == SECRET
    assert list(run_detail.results[0].slices) == ["lang=en", "lang=sq"]
