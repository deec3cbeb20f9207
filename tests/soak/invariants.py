"""Check the database after the soak test against each submission's expected outcome, score and quota ledger."""

import math
from collections import Counter, defaultdict

from tests.soak.deployment import EVALUATOR_NAME, run_query
from tests.soak.submissions import Kind
from tests.soak.tasks import FREE_FAILURES

PLATFORM_FAULT = "platform_fault"
FAULT_CAUSES = (PLATFORM_FAULT, "evaluator_fault")
ATTEMPTS_PER_RUN = 4


def _group_rows(table, column):
    groups = defaultdict(list)
    for row in run_query(f"SELECT * FROM blindrun_{table} ORDER BY 1"):
        groups[getattr(row, column)].append(row)
    return groups


def get_outcome(run):
    return run.cause or run.state


class DatabaseSnapshot:
    """The submissions, runs, attempts, scores, quota entries and leaderboard entries in the database."""

    def __init__(self):
        self.submissions = _group_rows("submission", "idempotency_key")
        self.runs, self.ledger = _group_rows("run", "submission_id"), _group_rows("quotaentry", "submission_id")
        self.attempts, self.scores = _group_rows("attempt", "run_id"), _group_rows("score", "run_id")
        self.leaderboard_entries = _group_rows("leaderboardentry", "team_id")
        self.all_runs = [run for runs in self.runs.values() for run in runs]
        self.worker_names = dict(run_query("SELECT id, name FROM blindrun_worker"))
        self.all_attempts = [attempt for attempts in self.attempts.values() for attempt in attempts]

    def get_runs(self, plan):
        return [run for submission in self.submissions.get(plan.key, []) for run in self.runs[submission.id]]

    def get_attempts(self, plan):
        return [attempt for run in self.get_runs(plan) for attempt in self.attempts[run.id]]

    def count_stage_file_systems(self, plans):
        """Count the attempts of training stages by the type of their output's file system, which they log."""
        logs = (attempt.log for plan in plans if plan.kind == Kind.STAGE for attempt in self.get_attempts(plan))
        return Counter(log.split()[2] for log in logs if log)

    def find_violations(self, plans, api_results):
        """Yield a message for each violated invariant. `api_results` has the API's last record for each plan's key."""
        for plan in plans:
            yield from (
                f"{plan.key} ({plan.kind}, {plan.behaviour}): {message}"
                for message in self.check_submission(plan, api_results)
            )
        yield from (f"{key} was never sent" for key in self.submissions.keys() - {plan.key for plan in plans})
        for team in {run.team_id for run in self.all_runs}:
            yield from (f"team {team}: {message}" for message in self._check_team(team))
        platform_error_count = sum(run.cause == PLATFORM_FAULT for run in self.all_runs)
        if platform_error_count > max(2, len(self.all_runs) // 100):
            yield f"{platform_error_count} runs ended as platform errors"
        if not self.count_stage_file_systems(plans)["ext4"]:
            yield "no training stage had its output on a loop device"

    def count_retries(self):
        lost_attempts = (attempt for attempt in self.all_attempts if attempt.cause == PLATFORM_FAULT)
        return Counter(attempt.detail.partition(": ")[0] for attempt in lost_attempts)

    def count_outputs(self):
        """Count the attempts that delivered an output, by the name of their worker."""
        return Counter(self.worker_names[attempt.worker_id] for attempt in self.all_attempts if not attempt.cause)

    def check_submission(self, plan, api_results):
        if len(submissions := self.submissions.get(plan.key, [])) != 1:
            yield f"there are {len(submissions)} submissions"
            return
        runs = self.runs[submissions[0].id]
        outcomes = tuple(map(get_outcome, runs))
        platform_error_outcomes = {
            (*plan.expected_outcomes[:index], PLATFORM_FAULT) for index in range(len(plan.expected_outcomes))
        }
        valid_outcomes = {plan.expected_outcomes, *platform_error_outcomes}
        if plan.parent and any(run.cause == PLATFORM_FAULT for run in self.get_runs(plan.parent)):
            valid_outcomes = {("parent_failed",)}
        if outcomes not in valid_outcomes or [run.hidden for run in runs] != [False, True][: len(runs)]:
            yield f"its runs ended as {outcomes}: {[run.detail for run in runs]}"
            return
        api_result = api_results.get(plan.key)
        if api_result and (api_result["id"], api_result["status"].replace(" ", "_")) != (
            submissions[0].id,
            outcomes[-1],
        ):
            yield f"the API reported that submission {api_result['id']} is {api_result['status']}"
        for run in runs:
            yield from self._check_run(plan, run)
        ledger = [(quota_entry.kind, quota_entry.amount) for quota_entry in self.ledger[submissions[0].id]]
        if ledger not in ([[]] if plan.kind == Kind.STAGE else self._get_expected_ledgers(runs[-1])):
            yield f"its ledger is {ledger} after {outcomes}"

    def _check_run(self, plan, run):
        scores = [score.metrics["accuracy"]["value"] for score in self.scores[run.id]]
        is_scored = run.state == "finished" and plan.kind != Kind.STAGE
        expected_scores = [plan.compute_accuracy(hidden=run.hidden)] if is_scored else []
        if len(scores) != len(expected_scores) or not all(map(math.isclose, scores, expected_scores, strict=True)):
            yield f"run {run.id} has the scores {scores}, not {expected_scores}"
        attempts = self.attempts[run.id]
        # Only a platform error repeats the system's container or the evaluator's.
        repeated = [attempt for group in self._group_attempts(run) for attempt in group[:-1]]
        if any(attempt.ended_at is None for attempt in attempts) or any(
            attempt.cause != PLATFORM_FAULT for attempt in repeated
        ):
            yield f"run {run.id} has the attempts {[(attempt.cause, attempt.ended_at) for attempt in attempts]}"
        fault_count = sum(attempt.cause == PLATFORM_FAULT for attempt in attempts)
        if run.cause == PLATFORM_FAULT and fault_count < ATTEMPTS_PER_RUN:
            yield f"run {run.id} ended as a platform error after only {fault_count} lost attempts: {run.detail}"

    def _group_attempts(self, run):
        """Return the attempts of `run` that executed the system, and those that executed the evaluator."""
        groups = [], []
        for attempt in self.attempts[run.id]:
            groups[self.worker_names[attempt.worker_id] == EVALUATOR_NAME].append(attempt)
        return groups

    def _get_expected_ledgers(self, run):
        """Return the valid ledgers of a submission whose last run is `run`: one charge for each hidden container."""
        charge, refund, fault_refund = ("charge", -1), ("refund", 1), ("fault_refund", 1)
        if not run.hidden:
            return [[charge, refund]]
        attempts, _ = self._group_attempts(run)
        charged = [charge, *[fault_refund, charge] * (len(attempts) - 1)]
        if run.cause in FAULT_CAUSES:
            return [[*charged, fault_refund]]
        if run.state == "cancelled" and attempts[-1].cause == PLATFORM_FAULT:
            return [charged, [*charged, fault_refund, charge, refund]]  # the retry was held, or already queued
        return [charged, [*charged, ("free_failure", 1)]] if run.state == "failed" else [charged]

    def _check_team(self, team):
        hidden_runs = [run for run in self.all_runs if run.team_id == team and run.hidden]
        failure_count = sum(run.state == "failed" and run.cause not in FAULT_CAUSES for run in hidden_runs)
        free_count = sum(
            quota_entry.kind == "free_failure" for run in hidden_runs for quota_entry in self.ledger[run.submission_id]
        )
        if free_count != min(failure_count, FREE_FAILURES):
            yield f"{free_count} of its {failure_count} failures were free"
        expected_ids = sorted(run.submission_id for run in hidden_runs if run.state == "finished")[-1:]
        if (actual_ids := [row.submission_id for row in self.leaderboard_entries[team]]) != expected_ids:
            yield f"the leaderboard has its submissions {actual_ids}, not {expected_ids}"
