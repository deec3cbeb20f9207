"""No sequence of outcomes starts more hidden containers than the cap, and no run is lost because of the cap."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from django.db import connection

from blindrun.access.visibility import Audience
from blindrun.core.errors import RuleViolationError, StaleAttemptError
from blindrun.models import Attempt, FailureCause, LeaderboardEntry, Mail, Run, RunState
from blindrun.models.runs import ACTIVE_STATES
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.moderation.runs import stop_run
from blindrun.services.moderation.teams import grant_runs
from blindrun.services.runs import scoring
from blindrun.services.runs.faults import get_faulted_runs
from blindrun.services.submissions.creation import PredictionsFile, cancel_submission
from blindrun.services.teams.quota import get_container_cap, get_remaining_quota
from blindrun.services.usage.deletion import get_deletable_submissions
from blindrun.services.workers import leases
from blindrun.services.workers.administration import release_leases
from blindrun_runners.job import ExitStatus
from tests.support.bundles import format_predictions
from tests.support.clock import Clock
from tests.support.confirmation import post_confirmed

RUNS_PAGE = "/tasks/yes-no/organise/runs/"


def count_containers(scenario):
    """Count from the attempts and the scored files, independently of the ledger."""
    hidden = scenario.team.runs.filter(hidden=True, by_organiser=False)
    return Attempt.objects.filter(run__in=hidden).count() + hidden.filter(submission__kind="predictions").count()


def fail_every_attempt(scenario):
    while assignment := scenario.claim_run():
        leases.report_fault(scenario.worker, assignment.run, assignment.attempt, detail="disk full")


class RandomHistory:
    """A random sequence of events for one team, covering every outcome of an attempt or a run."""

    def __init__(self, scenario, clock, predictions_path, seed):
        self.scenario, self.clock, self.predictions_path = scenario, clock, predictions_path
        self.random, self.assignments = random.Random(seed), []

    def take_step(self):
        weights = {
            self.submit_image: 8,
            self.submit_file: 1,
            self.claim: 10,
            self.report: 8,
            self.score: 3,
            self.advance_clock: 6,
            self.report_fault: 2,
            self.restart_worker: 1,
            self.cancel: 1,
            self.stop: 1,
            self.grant: 0.2,
        }
        with suppress(RuleViolationError, StaleAttemptError):
            self.random.choices(list(weights), list(weights.values()))[0]()

    def submit_image(self):
        self.scenario.submit()

    def submit_file(self):
        self.scenario.submit(PredictionsFile(self.predictions_path, "mine.jsonl"))

    def claim(self):
        assignment = self.scenario.claim_run()
        if assignment and not Run.objects.get(pk=assignment.run).hidden:
            self.scenario.report_attempt(assignment)
            scoring.score_run(assignment.run)
        elif assignment:
            self.assignments.append(assignment)

    def report(self):
        if self.assignments:
            outcome = self.random.choice([{}, {"ending": ExitStatus.CRASHED}, {"output": "invalid"}])
            self.scenario.report_attempt(self.assignments.pop(self.random.randrange(len(self.assignments))), **outcome)

    def report_fault(self):
        for assignment in self.assignments[-1:]:
            leases.report_fault(self.scenario.worker, assignment.run, assignment.attempt, detail="disk full")

    def restart_worker(self):
        release_leases(
            self.scenario.worker,
            self.random.choice([FailureCause.PLATFORM_FAULT, FailureCause.WORKER_STOPPED]),
            "Restart.",
        )

    def score(self):
        for run in Run.objects.filter(state=RunState.SCORING):
            scoring.score_run(run.pk)

    def advance_clock(self):
        self.clock.advance(60)

    def cancel(self):
        if run := self.choose_active_run():
            cancel_submission(self.scenario.owner, run.submission)

    def stop(self):
        if run := self.choose_active_run():
            stop_run(self.scenario.organiser, run)

    def grant(self):
        grant_runs(self.scenario.organiser, self.scenario.team, self.scenario.phase, count=1)

    def choose_active_run(self):
        return self.random.choice(list(Run.objects.filter(state__in=ACTIVE_STATES)) or [None])

    def drain(self):
        self.restart_worker()
        self.assignments.clear()
        for _ in range(50):
            self.score()
            self.advance_clock()
            self.claim()
            self.report()
            if not self.choose_active_run():
                return


@pytest.mark.parametrize("seed", range(4))
def test_random_history_keeps_ledger_and_states_consistent(scenario, monkeypatch, settings, tmp_path, seed):
    scenario.update_phase(quota=3, free_failures=1, accepts="both")
    (tmp_path / "mine.jsonl").write_text(format_predictions("test"))
    history, final_states = RandomHistory(scenario, Clock(monkeypatch, settings), tmp_path / "mine.jsonl", seed), {}
    for _ in range(70):
        history.take_step()
        entries = list(scenario.team.quota_entries.all())
        kinds = [entry.kind for entry in entries]
        pending_count = scenario.team.runs.filter(state=RunState.QUEUED).count()
        # Every charge that has no plain refund is a container that has started or is about to.
        assert kinds.count("charge") - kinds.count("refund") == count_containers(scenario) + pending_count
        assert count_containers(scenario) + pending_count <= get_container_cap(scenario.phase, scenario.team)
        assert 3 + sum(entry.amount for entry in entries) >= 0
        assert kinds.count("free_failure") <= 1
        assert kinds.count("fault_refund") <= 2
        for run in Run.objects.all():
            assert final_states.get(run.pk, run.state) == run.state
            assert run.held_until is None or run.state in (RunState.RUNNING, RunState.SCORING)
            if not run.active:
                final_states[run.pk] = run.state
    history.drain()
    assert not Run.objects.filter(state__in=ACTIVE_STATES).exists()
    assert 0 < count_containers(scenario) <= get_container_cap(scenario.phase, scenario.team)
    assert all(run.scores.exists() == (run.state == RunState.FINISHED) for run in Run.objects.all())


def test_cancelling_requeued_runs_does_not_exceed_cap(scenario):
    scenario.update_phase(quota=2, free_failures=1)
    while get_remaining_quota(scenario.team, scenario.phase):
        submission = scenario.submit()
        scenario.process_next_run()
        assignment = scenario.claim_run()
        if count_containers(scenario) == 1:
            scenario.report_attempt(assignment, ending=ExitStatus.CRASHED)
        else:
            release_leases(scenario.worker, FailureCause.WORKER_STOPPED, "The worker was stopped.")
            with suppress(RuleViolationError):
                cancel_submission(scenario.owner, submission)
    assert count_containers(scenario) == get_container_cap(scenario.phase) == 5


@pytest.mark.parametrize(("action", "expected_quota"), [("rerun-faulted", 8), ("refund-faulted", 10)])
def test_organiser_reruns_or_refunds_all_faulted_runs(scenario, client, action, expected_quota):
    for _ in range(2):
        scenario.submit()
        scenario.process_next_run()
        scenario.claim_run()
    release_leases(scenario.worker, FailureCause.PLATFORM_FAULT, "The worker was restarted.")
    fail_every_attempt(scenario)
    failed = list(scenario.team.runs.filter(hidden=True))
    assert [(run.cause, run.attempts.count()) for run in failed] == [(FailureCause.PLATFORM_FAULT, 2)] * 2
    assert "no refund left" in get_run_detail(failed[0], Audience.TEAM).notice
    assert Mail.objects.filter(recipient=scenario.organiser.email, subject__contains="your decision").count() == 1

    client.force_login(scenario.organiser)
    assert "still charged for 2 of them" in client.get(RUNS_PAGE).text
    for _ in range(2):  # a double click
        assert "still charged" not in post_confirmed(client, f"{RUNS_PAGE}{action}/", follow=True).text
    assert get_remaining_quota(scenario.team, scenario.phase) == expected_quota
    if action == "rerun-faulted":
        assert [scenario.process_next_run().state for _ in range(2)] == [RunState.FINISHED] * 2
        assert scenario.claim_run() is None
        assert LeaderboardEntry.objects.get().submission_id == failed[1].submission_id
    else:
        assert get_container_cap(scenario.phase, scenario.team) == get_container_cap(scenario.phase) + 2


def test_reduced_cap_is_enforced_at_claim(scenario):
    for _ in range(2):
        scenario.submit()
    scenario.process_next_run()
    scenario.process_next_run()
    scenario.update_phase(quota=1, free_failures=0, fault_refunds=0)
    assert scenario.claim_run() is not None
    assert scenario.claim_run() is None
    assert [run.cause for run in get_faulted_runs(scenario.task.pk)] == [FailureCause.CAP_REACHED]
    assert Mail.objects.filter(recipient=scenario.organiser.email, subject__contains="your decision").exists()


def test_faulted_runs_exclude_published_phase(scenario):
    scenario.submit()
    scenario.process_next_run()
    fail_every_attempt(scenario)
    assert get_faulted_runs(scenario.task.pk).count() == 1
    scenario.update_phase(published=True)
    assert not get_faulted_runs(scenario.task.pk).exists()


@pytest.mark.parametrize(
    ("cause", "by_organiser", "is_deletable"),
    [
        (FailureCause.INVALID_OUTPUT, False, True),
        (FailureCause.EVALUATOR_FAULT, False, False),
        (FailureCause.INVALID_OUTPUT, True, False),
    ],
)
def test_rescorable_file_is_not_deletable(scenario, tmp_path, cause, by_organiser, is_deletable):
    scenario.update_phase(accepts="both")
    (path := tmp_path / "predictions.jsonl").write_text(format_predictions("test"))
    submission = scenario.submit(PredictionsFile(path, path.name))
    submission.runs.update(state=RunState.FAILED, cause=cause, by_organiser=by_organiser)
    assert get_deletable_submissions(scenario.team).exists() == is_deletable


def test_submission_page_omits_leaderboard_entry_of_hidden_phase(scenario, client):
    scenario.update_phase(released=True)
    submission = scenario.submit()
    scenario.process_submission()
    client.force_login(scenario.owner)
    assert client.get(submission.get_absolute_url()).context["is_ranked"]
    submission.leaderboard_entries.update(phase=scenario.task.phases.create(name="Hidden", split=scenario.phase.split))
    assert not client.get(submission.get_absolute_url()).context["is_ranked"]


def test_public_labels_have_no_refund_cap(scenario):
    scenario.task.splits.update(public_labels=True)
    scenario.update_phase(fault_refunds=0)
    scenario.submit()
    scenario.process_next_run()
    fail_every_attempt(scenario)
    assert count_containers(scenario) == 4
    assert get_remaining_quota(scenario.team, scenario.phase) == 10


@pytest.mark.django_db(transaction=True)
def test_concurrent_faults_share_one_refund_cap(scenario):
    scenario.update_phase(quota=6)
    for _ in range(6):
        scenario.submit()
    for _ in range(6):
        scenario.process_next_run()

    def fail_in_thread(_):
        try:
            fail_every_attempt(scenario)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(fail_in_thread, range(6)))
    assert count_containers(scenario) == 6 + scenario.phase.fault_refunds
    assert get_remaining_quota(scenario.team, scenario.phase) == 0
