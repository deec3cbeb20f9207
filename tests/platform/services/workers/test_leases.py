"""Claims, leases, retries and the sweeper's recovery of interrupted runs."""

import socket
from datetime import timedelta
from pathlib import Path

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from blindrun.core.errors import RuleViolationError, StaleAttemptError
from blindrun.models import Attempt, FailureCause, LeaderboardEntry, Run, RunState, Score, Submission
from blindrun.services.runs import scoring
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.sweeper import sweep_overdue_work
from blindrun.services.teams.quota import get_remaining_quota
from blindrun.services.workers import leases
from blindrun.services.workers.administration import release_leases
from blindrun.storage import blobs
from blindrun_runners.job import ExitStatus
from tests.support.ports import find_free_port
from tests.support.scenario import WORKER_CAPABILITIES


def expire_leases():
    past = timezone.now() - timedelta(seconds=1)
    Attempt.objects.filter(ended_at=None).update(lease_expires_at=past)
    Run.objects.filter(state=RunState.SCORING).update(scoring_due_at=past)


def test_claim_order_is_smoke_runs_then_least_served_team(scenario):
    for _ in range(3):
        scenario.submit()
    scenario.process_next_run()
    scenario.process_next_run()
    scenario.process_next_run()
    scenario.submit_as_other_team()
    assert scenario.process_next_run().team == scenario.other_team
    assert scenario.claim_run() is not None
    order = [Run.objects.get(pk=scenario.claim_run().run).team for _ in range(3)]
    assert order == [scenario.other_team, scenario.team, scenario.team]


@pytest.mark.parametrize("change", [{"resource_classes": ["large"]}, {"architecture": "riscv64"}])
def test_incompatible_worker_gets_no_assignment(scenario, change):
    scenario.submit()
    assert leases.claim_run(scenario.worker, WORKER_CAPABILITIES.model_copy(update=change)).assignment is None


def test_expired_lease_requeues_run_and_rejects_stale_attempt(scenario):
    scenario.submit()
    old_assignment = scenario.claim_run()
    expire_leases()
    sweep_overdue_work()
    new_assignment = scenario.claim_run()
    assert new_assignment.run == old_assignment.run
    assert new_assignment.attempt == 2
    with pytest.raises(StaleAttemptError):
        scenario.report_attempt(old_assignment)
    with pytest.raises(StaleAttemptError):
        leases.extend_lease(scenario.worker, old_assignment.run, old_assignment.attempt)
    scenario.report_attempt(new_assignment)
    assert Run.objects.get().state == RunState.SCORING


def test_heartbeat_renews_expired_lease_before_sweep(scenario):
    scenario.submit()
    assignment = scenario.claim_run()
    expire_leases()
    leases.extend_lease(scenario.worker, assignment.run, assignment.attempt, log="so far\0")
    sweep_overdue_work()
    assert Run.objects.get().state == RunState.RUNNING
    assert Attempt.objects.get().log.startswith("so far")


def test_platform_error_is_retried_three_times_and_refunded(scenario):
    scenario.update_phase(free_failures=0, fault_refunds=4)
    scenario.submit()
    scenario.process_next_run()
    while assignment := scenario.claim_run():
        leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="disk full")
    run = Run.objects.get(hidden=True)
    assert run.state == RunState.FAILED
    assert run.cause == FailureCause.PLATFORM_FAULT
    assert run.attempts.count() == 4
    assert get_remaining_quota(scenario.team, scenario.phase) == 10


def test_graceful_worker_shutdown_uses_no_retry(scenario):
    scenario.submit()
    for _ in range(6):
        scenario.claim_run()
        release_leases(scenario.worker, FailureCause.WORKER_STOPPED, "")
    assert scenario.process_next_run().state == RunState.FINISHED


def test_sweeper_scores_run_after_lost_message(scenario):
    scenario.submit()
    scenario.report_attempt(scenario.claim_run())
    sweep_overdue_work()
    assert Run.objects.get().state == RunState.SCORING
    expire_leases()
    sweep_overdue_work()
    assert Run.objects.get(hidden=False).state == RunState.FINISHED


def test_repeated_scoring_failure_is_platform_error(scenario):
    scenario.submit()
    scenario.report_attempt(scenario.claim_run())
    Run.objects.update(predictions="0" * 64)
    for _ in range(5):
        expire_leases()
        sweep_overdue_work()
    assert Run.objects.get().cause == FailureCause.PLATFORM_FAULT
    assert get_remaining_quota(scenario.team, scenario.phase) == 10


def connect_to_closed_port(_):
    socket.create_connection(("127.0.0.1", find_free_port()))


@pytest.mark.parametrize("fault", [lambda _: Path("/dev/full").write_bytes(b"predictions"), connect_to_closed_port])
def test_full_disk_or_storage_outage_uses_no_scoring_attempt(scenario, monkeypatch, fault):
    scenario.submit()
    scenario.report_attempt(scenario.claim_run())
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "open_predictions", fault)
        for _ in range(6):
            expire_leases()
            sweep_overdue_work()
    expire_leases()
    sweep_overdue_work()
    assert Run.objects.get(hidden=False).state == RunState.FINISHED


@pytest.mark.parametrize(
    ("output", "message"), [("", "predictions"), ('{"id": "stray", "label": "yes"}\n', "stray"), ("\0", "")]
)
def test_invalid_output_fails_run_and_is_stored(scenario, output, message):
    scenario.submit()
    run = scenario.process_next_run(output=output)
    assert run.cause == FailureCause.INVALID_OUTPUT
    assert message in run.detail
    assert blobs.open_blob(run.predictions).size


STEPS = st.sampled_from(
    [
        "submit",
        "submit_other",
        "claim",
        "claim",
        "finish",
        "finish",
        "crash",
        "invalid",
        "fault",
        "score",
        "expire",
        "cancel",
    ]
)


def take_step(scenario, step, index, assignments):
    match step:
        case "submit":
            scenario.submit()
        case "submit_other":
            scenario.submit_as_other_team()
        case "claim":
            assignments.extend(filter(None, [scenario.claim_run()]))
        case "score":
            for run in Run.objects.all():
                scoring.score_run(run.pk)
        case "expire":
            expire_leases()
            sweep_overdue_work()
        case "cancel" if submissions := list(scenario.team.submissions.all()):
            cancel_submission(scenario.owner, submissions[index % len(submissions)])
        case "fault" | "finish" | "crash" | "invalid" if assignments:
            assignment = assignments[-1 - index % len(assignments)]
            if step == "fault":
                leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="")
            else:
                ending = ExitStatus.CRASHED if step == "crash" else ExitStatus.FINISHED
                scenario.report_attempt(assignment, ending=ending, output="invalid" if step == "invalid" else None)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(steps=st.lists(st.tuples(STEPS, st.integers(0, 2)), min_size=10, max_size=30))
def test_random_events_end_each_submission_once_with_correct_quota(scenario, steps):
    with transaction.atomic():
        scenario.update_phase(quota=3, free_failures=0, fault_refunds=100)
        assignments, final_states = [], {}
        for step, index in steps:
            try:
                take_step(scenario, step, index, assignments)
            except RuleViolationError, StaleAttemptError:
                continue
            for run in Run.objects.all():
                assert final_states.get(run.pk, run.state) == run.state
                assert run.attempts.filter(ended_at=None).count() == (run.state == RunState.RUNNING)
                assert run.scores.count() == (run.state == RunState.FINISHED)
                if not run.active:
                    final_states[run.pk] = run.state

        expire_leases()
        sweep_overdue_work()
        while Run.objects.filter(state=RunState.QUEUED).exists():
            scenario.process_next_run()
        for submission in Submission.objects.all():
            smoke, *hidden = submission.runs.all()
            assert len(hidden) == (smoke.state == RunState.FINISHED)
            assert not any(run.active for run in (smoke, *hidden))
        for team in (scenario.team, scenario.other_team):
            hidden = team.runs.filter(hidden=True).exclude(cause=FailureCause.PLATFORM_FAULT)
            cancelled_unstarted = hidden.filter(state=RunState.CANCELLED).exclude(attempts__cause__in=["", "cancelled"])
            assert get_remaining_quota(team, scenario.phase) == 3 - hidden.count() + cancelled_unstarted.count()
            last = Score.objects.filter(run__team=team, run__hidden=True).order_by("run__submission").last()
            assert [entry.score for entry in LeaderboardEntry.objects.filter(team=team)] == ([last] if last else [])
        transaction.set_rollback(True)
