"""Creating and cancelling submissions: permissions, quota and idempotency."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Run, RunState, Submission
from blindrun.services.moderation.runs import stop_run
from blindrun.services.submissions.creation import cancel_submission, submit
from blindrun.services.teams.quota import get_remaining_quota
from blindrun_runners.job import ExitStatus


def run_in_parallel(action, thread_count):
    """Call `action(index)` in `thread_count` threads. Return the results, with None for a rejected call."""

    def call(index):
        try:
            return action(index)
        except RuleViolationError:
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(call, range(thread_count)))


def test_submission_runs_on_smoke_split_then_hidden_split(scenario):
    submission = scenario.submit()
    smoke, hidden = scenario.process_next_run(), scenario.process_next_run(error_count=40)
    assert [(run.submission, run.hidden, run.state) for run in (smoke, hidden)] == [
        (submission, False, RunState.FINISHED),
        (submission, True, RunState.FINISHED),
    ]
    assert hidden.scores.get().metrics["accuracy"]["value"] == pytest.approx(0.9)
    assert get_remaining_quota(scenario.team, scenario.phase) == 9
    assert scenario.claim_run() is None


def test_submit_requires_team_member_and_team_image(scenario):
    for unauthorised_user in (scenario.other_user, scenario.non_member, scenario.organiser):
        with pytest.raises(PermissionDenied):
            submit(unauthorised_user, scenario.team, scenario.phase, scenario.image, command="run")
    with pytest.raises(RuleViolationError, match="belongs to another team"):
        scenario.submit(scenario.other_image)
    assert submit(scenario.teammate, scenario.team, scenario.phase, scenario.image, command="run").team == scenario.team


@pytest.mark.parametrize(("field", "offset_s", "message"), [("closes_at", -1, "closed"), ("opens_at", 60, "opens")])
def test_submission_outside_window_is_rejected(scenario, field, offset_s, message):
    scenario.update_phase(**{field: timezone.now() + timedelta(seconds=offset_s)})
    with pytest.raises(RuleViolationError, match=message):
        scenario.submit()


def test_image_without_entrypoint_requires_command(scenario):
    with pytest.raises(RuleViolationError, match="a command is required"):
        scenario.submit(command=" \r\n")


def test_submission_is_immutable(scenario):
    submission = scenario.submit()
    submission.command = "other"
    with pytest.raises(TypeError, match="cannot be changed"):
        submission.save()


@pytest.mark.django_db(transaction=True)
def test_concurrent_submissions_do_not_exceed_quota(scenario):
    scenario.update_phase(quota=5)
    assert sum(map(bool, run_in_parallel(lambda _: scenario.submit(), 50))) == 5
    assert Submission.objects.count() == Run.objects.count() == 5


@pytest.mark.django_db(transaction=True)
def test_repeated_idempotency_key_creates_one_submission(scenario):
    assert len(set(run_in_parallel(lambda _: scenario.submit(idempotency_key="same"), 8))) == 1
    assert get_remaining_quota(scenario.team, scenario.phase) == 9


@pytest.mark.django_db(transaction=True)
def test_concurrent_claims_get_distinct_runs(scenario):
    for _ in range(3):
        scenario.submit()
        scenario.submit_as_other_team()
    claimed = [assignment.run for assignment in run_in_parallel(lambda _: scenario.claim_run(), 10) if assignment]
    assert sorted(claimed) == list(Run.objects.values_list("id", flat=True))


def test_failed_smoke_run_is_refunded_and_queues_no_hidden_run(scenario):
    scenario.submit()
    assert scenario.process_next_run(ending=ExitStatus.CRASHED).cause == "crashed"
    assert scenario.claim_run() is None
    assert get_remaining_quota(scenario.team, scenario.phase) == 10


def test_failed_hidden_runs_are_refunded_up_to_free_failures(scenario):
    scenario.update_phase(free_failures=2)
    remaining_quota = []
    for _ in range(4):
        scenario.submit()
        scenario.process_submission(ending=ExitStatus.TIMED_OUT)
        remaining_quota.append(get_remaining_quota(scenario.team, scenario.phase))
    assert remaining_quota == [10, 10, 9, 8]


@pytest.mark.parametrize(("hidden_run_started", "remaining_quota"), [(False, 10), (True, 9)])
def test_cancellation_is_refunded_until_hidden_run_starts(scenario, hidden_run_started, remaining_quota):
    submission = scenario.submit()
    scenario.process_next_run()
    if hidden_run_started:
        scenario.claim_run()
    cancel_submission(scenario.owner, submission)
    assert submission.runs.last().state == RunState.CANCELLED
    assert get_remaining_quota(scenario.team, scenario.phase) == remaining_quota
    with pytest.raises(RuleViolationError, match="already ended"):
        cancel_submission(scenario.owner, submission)


def test_refunded_submissions_count_toward_daily_limit(scenario, settings):
    settings.MAX_SUBMISSIONS_PER_DAY = 1
    cancel_submission(scenario.owner, scenario.submit())
    with pytest.raises(RuleViolationError, match="in 24 hours"):
        scenario.submit()


def test_idempotency_key_with_different_parameters_is_rejected(scenario):
    scenario.submit(idempotency_key="same", command="typo")
    with pytest.raises(RuleViolationError, match="Use a new key"):
        scenario.submit(idempotency_key="same", command="fixed")
    with pytest.raises(RuleViolationError, match="Use a new key"):
        scenario.submit(idempotency_key="same", command="typo", parent=scenario.submit(training=True).pk)


def test_run_stopped_by_organiser_is_refunded(scenario):
    scenario.submit()
    scenario.process_next_run()
    stop_run(scenario.organiser, Run.objects.get(pk=scenario.claim_run().run))
    assert get_remaining_quota(scenario.team, scenario.phase) == 10
