"""What a team can observe of its hidden run changes only at grid times."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from blindrun.access import timing_grid
from blindrun.core.errors import StaleAttemptError
from blindrun.models import LeaderboardEntry, Mail, ResourceClass, Run, RunState, Team
from blindrun.services.deletion.accounts import delete_account
from blindrun.services.runs import rescoring, scoring
from blindrun.services.submissions.creation import cancel_submission
from blindrun.services.workers import leases
from blindrun_runners.job import ExitStatus
from tests.support.api import create_api_client
from tests.support.clock import Clock
from tests.support.scenario import WORKER_CAPABILITIES

ORIGIN = datetime(2030, 1, 1, tzinfo=UTC)


def round_up(elapsed_s):
    return (timing_grid.get_next_grid_time(ORIGIN, ORIGIN + timedelta(seconds=elapsed_s)) - ORIGIN).total_seconds()


@pytest.fixture
def clock(monkeypatch, settings):
    return Clock(monkeypatch, settings)


def start_hidden_run(scenario, *, queued_count=0, **capabilities):
    """Return the assignment of a hidden run, with `queued_count` more of the team's queued behind it."""
    submissions = [scenario.submit(resources=capabilities.pop("resources", "")) for _ in range(1 + queued_count)]
    for _ in submissions:
        scenario.report_attempt(smoke := scenario.claim_run(**capabilities))
        scoring.score_run(smoke.run)
    return scenario.claim_run(**capabilities)


def test_only_hidden_assignment_is_confidential(scenario):
    scenario.submit()
    scenario.report_attempt(smoke := scenario.claim_run())
    scoring.score_run(smoke.run)
    assert not smoke.is_confidential
    assert scenario.claim_run().is_confidential


@given(st.floats(0, 1e7))
def test_grid_delays_by_at_most_its_ratio(elapsed_s):
    assert elapsed_s - 1e-5 <= round_up(elapsed_s) <= max(0.5, 1.05 * elapsed_s) + 1e-5


@pytest.mark.parametrize("delay_s", [0, 3, 5000, 1e7])
def test_count_covers_every_grid_time_after_any_delay(delay_s):
    longest_s = 5 * 3600 + 24 * 3600
    grid_times = {round_up(delay_s + longest_s * (step / 5000) ** 4) for step in range(5001)}
    assert len(grid_times) <= math.isqrt(timing_grid.count_observable_times(3600))


@pytest.mark.parametrize("outcome", ["finished", "crashed", "invalid output", "queued"])
def test_nothing_visible_changes_before_grid_time(scenario, clock, outcome):
    scenario.update_phase(released=True)
    assignment, client = start_hidden_run(scenario, queued_count=1), create_api_client(scenario.owner)
    run = Run.objects.get(pk=assignment.run)
    paths = [f"submissions/{submission.pk}" for submission in scenario.team.submissions.all()]
    paths += [f"runs/{run.pk}", "tasks/yes-no", "tasks/yes-no/runs", "tasks/yes-no/leaderboard"]

    def observe():
        scenario.worker.last_seen_at = clock.now
        scenario.worker.save(update_fields=["last_seen_at"])
        return (
            [client.get(f"/api/{path}").json() for path in paths],
            Mail.objects.count(),
            LeaderboardEntry.objects.count(),
        )

    clock.advance(1000)
    expected = observe()
    if outcome == "queued":
        leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="disk full")
    else:
        options = {"crashed": {"ending": ExitStatus.CRASHED}, "invalid output": {"output": "invalid"}}
        scenario.report_attempt(assignment, **options.get(outcome, {}))
    assert observe() == expected
    scoring.score_run(run.pk)
    assert scenario.claim_run() is None
    clock.advance(round_up(1000) - 1000 - 0.001)
    assert scenario.claim_run() is None
    assert observe() == expected
    clock.advance(0.002)
    assert client.get(f"/api/runs/{run.pk}").json()["status"] == outcome
    assert scenario.claim_run() is not None


def test_slow_scoring_and_teardown_move_to_later_grid_time(scenario, clock):
    assignment = start_hidden_run(scenario, queued_count=1)
    clock.advance(100)
    scenario.report_attempt(assignment)
    clock.advance(12)
    scoring.score_run(assignment.run)
    claim = leases.claim_run(scenario.worker, WORKER_CAPABILITIES)
    assert claim.assignment is None
    assert claim.resource_classes == [f"worker.{scenario.worker.pk}"]
    clock.advance(round_up(112) - 112 - 0.001)
    assert Run.objects.get(pk=assignment.run).state == RunState.SCORING
    assert scenario.claim_run() is None
    clock.advance(0.002)
    assert Run.objects.get(pk=assignment.run).state == RunState.FINISHED
    assert scenario.claim_run() is not None


def test_cancelling_does_not_reveal_held_outcome(scenario, clock):
    assignment = start_hidden_run(scenario)
    scenario.report_attempt(assignment)
    scoring.score_run(assignment.run)
    cancel_submission(scenario.owner, scenario.team.submissions.get())
    clock.advance(60)
    run = Run.objects.get(pk=assignment.run)
    assert run.state == RunState.CANCELLED
    assert run.scores.count() == 0
    assert scenario.team.quota_entries.count() == 1


def test_held_and_ended_runs_are_rescored_on_grid(scenario, clock):
    assignment = start_hidden_run(scenario)
    scenario.report_attempt(assignment)
    scoring.score_run(assignment.run)
    hidden = Run.objects.filter(hidden=True)
    for _ in ("while its outcome is held", "a day after it ended"):
        rescoring.rescore_runs(hidden, hidden.get().truth)
        scoring.score_run(assignment.run)
        assert hidden.get().state == RunState.SCORING
        clock.advance(0.6)
        assert LeaderboardEntry.objects.get().score == hidden.get().scores.get()
        clock.advance(86_400)


def test_gpu_is_held_although_another_slot_is_free(scenario, clock):
    scenario.task.resource_classes.set([ResourceClass.objects.create(name="gpu", gpus=1)])
    capabilities = {"slots": 2, "gpus": 1, "free_gpus": 1}
    assignment = start_hidden_run(scenario, queued_count=1, **capabilities)
    clock.advance(100)
    scenario.report_attempt(assignment, ending=ExitStatus.CRASHED)
    assert scenario.claim_run(**capabilities) is None
    clock.advance(round_up(100) - 100 + 0.001)
    assert scenario.claim_run(**capabilities) is not None


@pytest.mark.parametrize("exemption", ["public labels", "baseline"])
def test_non_confidential_run_ends_immediately(scenario, clock, exemption):
    scenario.submit()
    if exemption == "baseline":
        Team.objects.update(is_baseline=True)
    else:
        scenario.task.splits.update(public_labels=True)
    scenario.process_next_run()
    scenario.report_attempt(scenario.claim_run(), ending=ExitStatus.CRASHED)
    run = Run.objects.get(hidden=True)
    assert run.state == RunState.FAILED
    assert run.attempts.get().slot_held_until is None


@pytest.mark.parametrize("training", [False, True])
def test_hidden_run_never_shares_worker_with_own_readable_run(scenario, clock, training):
    first = start_hidden_run(scenario, queued_count=1, slots=4)
    second = scenario.claim_run(slots=4)
    readable = scenario.submit(training=training).runs.get()
    assert scenario.claim_run(slots=4) is None
    assert scenario.submit_as_other_team().runs.get().pk == scenario.claim_run(slots=4).run
    scenario.report_attempt(first, ending=ExitStatus.CRASHED)
    leases.report_fault(scenario.worker, second.run, second.attempt, detail="disk full")
    assert scenario.claim_run(slots=4) is None
    clock.advance(60)
    assert scenario.claim_run(slots=4).run == readable.pk
    assert Run.objects.get(pk=second.run).state == RunState.QUEUED
    assert scenario.claim_run(slots=4) is None


def test_hidden_run_never_shares_worker_with_unapproved_team(scenario, clock):
    Team.objects.filter(pk=scenario.other_team.pk).update(approved=False)
    assignment = start_hidden_run(scenario, slots=4)
    smoke = scenario.submit_as_other_team().runs.get()
    assert scenario.claim_run(slots=4) is None
    leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="disk full")
    clock.advance(60)
    assert [scenario.claim_run(slots=4).run, scenario.claim_run(slots=4)] == [smoke.pk, None]


def test_cancelled_run_holds_slot_until_worker_has_stopped_it(scenario, clock):
    """Overwriting the page cache state of a large image takes minutes, and until then a smoke run could read it."""
    cancelled = start_hidden_run(scenario, queued_count=1, slots=2)
    other = scenario.claim_run(slots=2)
    cancel_submission(scenario.owner, Run.objects.get(pk=cancelled.run).submission)
    scenario.report_attempt(other, ending=ExitStatus.CRASHED)
    smoke = scenario.submit().runs.get()
    for _ in range(9):
        assert scenario.claim_run(slots=2) is None
        clock.advance(20)
        assert scenario.claim_run(slots=2) is None
        with pytest.raises(StaleAttemptError):
            leases.extend_lease(scenario.worker, cancelled.run, cancelled.attempt)
    clock.advance(round_up(210) - 180 - 0.001)
    assert scenario.claim_run(slots=2) is None
    clock.advance(0.002)
    assert scenario.claim_run(slots=2).run == smoke.pk


def test_deleting_account_does_not_release_slot_of_hidden_run(scenario, clock):
    Team.objects.filter(pk=scenario.other_team.pk).update(approved=False)
    start_hidden_run(scenario, slots=2)
    smoke = scenario.submit_as_other_team().runs.get()
    for user in (scenario.teammate, scenario.owner):
        delete_account(user, user, confirmation=user.email)
    assert scenario.claim_run(slots=2) is None
    clock.advance(60)
    assert scenario.claim_run(slots=2).run == smoke.pk
