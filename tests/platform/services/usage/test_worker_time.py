"""The worker time limits of teams and accounts."""

from datetime import timedelta

import pytest
from django.db.models import F

from blindrun.core.errors import RuleViolationError
from blindrun.models import Attempt, Run
from blindrun.services.images.registration import add_image
from blindrun.services.submissions.creation import cancel_submission, submit
from blindrun.services.tasks.creation import create_task
from blindrun.services.teams import membership
from blindrun.services.usage.limits import set_extra_limits
from blindrun.services.usage.run_charges import get_hold_reason
from blindrun.services.usage.worker_time import get_worker_time
from blindrun.services.workers import leases
from blindrun_runners.job import ExitStatus


@pytest.fixture(autouse=True)
def limit_of_100_seconds(settings):
    """The task's time limit is 60 s."""
    settings.MAX_TEAM_WORKER_HOURS = 100 / 3600


def claim_backdated_run(scenario, duration_s):
    """Claim a run, and backdate the start of the active attempts by `duration_s`."""
    assignment = scenario.claim_run()
    Attempt.objects.filter(ended_at=None).update(started_at=F("started_at") - timedelta(seconds=duration_s))
    return assignment


def test_training_failures_cancellations_and_retries_count(scenario):
    scenario.submit(training=True)
    scenario.report_attempt(claim_backdated_run(scenario, 30))
    scenario.submit()
    scenario.report_attempt(claim_backdated_run(scenario, 30), ending=ExitStatus.CRASHED)
    submission = scenario.submit()
    assignment = claim_backdated_run(scenario, 30)
    leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="The engine stopped.")
    claim_backdated_run(scenario, 30)
    cancel_submission(scenario.owner, submission)
    assert 120 <= get_worker_time(scenario.team).used_s < 150
    with pytest.raises(RuleViolationError, match=r"used 0\.0\d h of worker time .* ask the organisers"):
        scenario.submit()
    scenario.submit_as_other_team()

    Attempt.objects.update(started_at=F("started_at") - timedelta(days=1), ended_at=F("ended_at") - timedelta(days=1))
    assert get_worker_time(scenario.team).used_s == 0
    scenario.submit()


def test_running_attempts_reserve_their_time_limit(scenario):
    for _ in range(3):
        scenario.submit(training=True)
    assert [scenario.claim_run() is not None for _ in range(3)] == [True, True, False]
    assert "waiting for worker time" in get_hold_reason(Run.objects.last())
    other_team_run = scenario.submit_as_other_team().runs.get()
    assert scenario.claim_run().run == other_team_run.pk
    set_extra_limits(scenario.organiser, scenario.team, extra_storage_mb=0, extra_worker_hours=1)
    assert scenario.claim_run() is not None


def test_hidden_runs_are_neither_counted_nor_held(scenario, settings):
    scenario.submit()
    scenario.process_next_run()
    used_s = get_worker_time(scenario.team).used_s
    settings.MAX_TEAM_WORKER_HOURS = 0
    scenario.report_attempt(claim_backdated_run(scenario, 59))
    assert get_worker_time(scenario.team).used_s == used_s


def test_account_limit_covers_all_its_teams(scenario, bundle, archive):
    def submit_in_new_task(slug):
        task = create_task(scenario.organiser, bundle, slug=slug, published=True, approves_teams=False)[0]
        team = membership.create_team(scenario.owner, task, name="Again")
        submit(
            scenario.owner,
            team,
            task.phases.get(),
            add_image(scenario.owner, team, archive),
            command="run",
            training=True,
        )

    submit_in_new_task("second")
    scenario.report_attempt(claim_backdated_run(scenario, 250))
    with pytest.raises(RuleViolationError, match="Across all its teams, your account"):
        submit_in_new_task("third")
