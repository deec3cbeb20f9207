"""The state machine of a run: queued -> running -> scoring -> finished, failed or cancelled.

A confidential run that has started changes its visible status only at a time on the timing grid. Until then
its outcome is held, and so are its effects: refunds, e-mails, leaderboard entries and the dispatch of child runs.

Every function but `lock_run` and `release_due_holds` expects a transaction in which the run's team is locked.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from blindrun import messaging
from blindrun.access.timing_grid import get_next_grid_time
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import Attempt, FailureCause, Phase, Run, RunState, Split, Submission, Team
from blindrun.models.runs import FAULT_CAUSES
from blindrun.models.tasks import SMOKE
from blindrun.services.runs import slots
from blindrun.services.runs.data_versions import create_versioned_revision, select_data_version
from blindrun.services.runs.endpoint_holds import hold_endpoint
from blindrun.services.runs.leaderboard_entries import refresh_leaderboard_entries
from blindrun.services.runs.notifications import notify_organisers, notify_team
from blindrun.services.runs.stages import find_parent_run
from blindrun.services.teams import quota
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.run_charges import settle_run
from blindrun_runners.transport.protocol import EVALUATOR_CLASS

MAX_RETRIES = 3
INTERRUPTION_CAUSES = (FailureCause.PLATFORM_FAULT, FailureCause.WORKER_STOPPED, FailureCause.CANCELLED)
NO_PARENT_OUTPUT_MESSAGE = "The parent run produced no output."


def lock_run(run_id: int, team_id: int) -> Run:
    lock_team(team_id)
    return Run.objects.get(pk=run_id)


def get_lease_expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_S)


def start_submission(submission: Submission, *, upload_due_at: datetime | None = None) -> Run:
    """Queue the first run of `submission`: a smoke or training run for an image, a hidden run for predictions."""
    return queue_run(submission, submission.phase, hidden=submission.image_id is None, upload_due_at=upload_due_at)


def queue_run(
    submission: Submission,
    phase: Phase,
    *,
    hidden: bool,
    by_organiser: bool = False,
    upload_due_at: datetime | None = None,
    data_version: int | None = None,
) -> Run:
    """Create and dispatch a run of `submission`, on the split of `phase` if `hidden` and else on the smoke split.

    A predictions file needs no worker, and goes directly to scoring. `data_version` is the training data of the
    run that this one continues or serves; by default, `select_data_version` chooses it.
    """
    splits = Split.objects.select_related("revision").annotate(data_version=F("task__data_version"))
    split = splits.get(pk=phase.split_id) if hidden else splits.get(task=phase.task_id, name=SMOKE)
    data_version = data_version or select_data_version(submission, split, split.data_version)
    is_current = data_version == split.data_version
    revision = split.revision if is_current else create_versioned_revision(split, data_version, hidden=hidden)
    parent = find_parent_run(submission.parent, revision, hidden=hidden) if submission.parent else None
    if submission.parent and parent is None and by_organiser:
        needs_hidden_run = hidden and submission.parent.kind != Submission.Kind.TRAINING
        parent = queue_run(
            submission.parent, phase, hidden=needs_hidden_run, by_organiser=True, data_version=data_version
        )
    team = submission.team
    needs_approval = hidden or submission.kind == Submission.Kind.TRAINING or (parent and parent.awaits_approval)
    run = Run.objects.create(
        awaits_approval=bool(needs_approval) and not (by_organiser or team.approved),
        timed_from=timezone.now() if hidden and split.has_hidden_labels and not team.is_baseline else None,
        parent=parent,
        awaits_parent=parent is not None and parent.active,
        awaits_image=submission.image is not None and not submission.image.is_ready,
        submission=submission,
        revision=revision,
        data_version=data_version,
        truth=revision.truth,
        hidden=hidden,
        by_organiser=by_organiser,
        upload_due_at=upload_due_at,
        predictions=submission.predictions,
        task_id=phase.task_id,
        team_id=submission.team_id,
        phase=phase,
        resource_class_id=submission.resource_class_id,
    )
    if submission.parent and (parent is None or parent.cause):
        fail_run(run, FailureCause.PARENT_FAILED, NO_PARENT_OUTPUT_MESSAGE)
    else:
        _dispatch_run(run)
    return run


def dispatch_approved_runs(team: Team) -> None:
    for run in team.runs.filter(state=RunState.QUEUED, awaits_approval=True):
        run.awaits_approval = False
        run.save(update_fields=["awaits_approval"])
        _dispatch_run(run)


def enforce_container_cap(run: Run) -> bool:
    """Return whether the queued `run` can start, and fail it if it would exceed the team's container cap."""
    if quota.can_start(run):
        return True
    fail_run(run, FailureCause.CAP_REACHED, "The team has started as many hidden runs as this phase allows.")
    return False


def _dispatch_run(run: Run) -> None:
    if run.awaits_approval or run.awaits_image or run.awaits_parent:
        return
    if not run.predictions:
        messaging.wake_workers(run.resource_class_id)
    elif enforce_container_cap(run):
        run.timed_from = run.timed_from and timezone.now()
        start_scoring(run)


def end_attempt(run: Run, cause: str, detail: str, **measurements: object) -> None:
    hold_expiry = slots.get_hold_expiry(run)
    ended_count = Attempt.objects.filter(run=run, number=run.attempt_number, ended_at=None).update(
        ended_at=timezone.now(),
        lease_expires_at=None,
        slot_held_until=hold_expiry,
        cause=cause,
        detail=sanitise_for_database(detail),
        **measurements,
    )
    if ended_count and hold_expiry and cause in INTERRUPTION_CAUSES and run.submission.endpoint:
        hold_endpoint(run.submission.endpoint)


def retry_run(run: Run, cause: FailureCause, detail: str) -> None:
    """End the attempt of `run` with a `cause` outside the team's control, and requeue it.

    Only a platform error counts toward MAX_RETRIES. A graceful worker shutdown does not.
    """
    end_attempt(run, cause, detail)
    run.fault_count += cause == FailureCause.PLATFORM_FAULT
    if run.fault_count > MAX_RETRIES:
        fail_run(run, FailureCause.PLATFORM_FAULT, detail)
    elif run.state == RunState.SCORING:
        await_evaluator(run)
    else:
        _change_state(run, RunState.QUEUED, cause, detail)


def requeue_unstarted_run(run: Run, detail: str) -> None:
    """End the attempt of `run`, whose container never started, and requeue it.

    Nothing has read its inputs, so this needs no grid time, and uses neither a retry nor a refund.
    """
    run.state = RunState.QUEUED  # first, so that the slot is not held
    run.save(update_fields=["state"])
    end_attempt(run, FailureCause.PLATFORM_FAULT, detail)


def start_scoring(run: Run) -> None:
    run.state, run.scoring_attempt_count, run.scoring_due_at = RunState.SCORING, 0, get_lease_expiry()
    run.save()
    messaging.send_on_commit("score_run", run.pk)


def await_evaluator(run: Run) -> None:
    run.awaits_evaluator, run.scoring_due_at = True, None
    run.save()
    messaging.wake_workers(EVALUATOR_CLASS)


def finish_run(run: Run) -> None:
    _change_state(run, RunState.FINISHED)


def fail_run(run: Run, cause: FailureCause, detail: str) -> None:
    _change_state(run, RunState.FAILED, cause, detail)


def cancel_run(run: Run, *, by_organiser: bool = False) -> None:
    """Cancel `run` immediately. A held outcome is discarded, or the team could probe for it by cancelling."""
    _refund_run(run, FailureCause.PLATFORM_FAULT if by_organiser else FailureCause.CANCELLED)
    if run.held_until:
        run.scores.filter(is_current=True).delete()
    end_attempt(run, FailureCause.CANCELLED, "")
    _end_run(run, RunState.CANCELLED, FailureCause.CANCELLED)


def release_due_holds(now: datetime | None = None) -> None:
    """Free the slots and apply the outcomes that are held until `now` or earlier."""
    now = now or timezone.now()
    if not _has_due_holds(now):
        return
    slots.release_due_slots(now)
    due_runs = Run.objects.filter(held_until__lte=now).order_by("held_until")
    for run_id, team_id in due_runs.values_list("id", "team"):
        with transaction.atomic():
            lock_team(team_id)
            if run := due_runs.filter(pk=run_id).first():
                _apply_outcome(run, **run.held_outcome)  # type: ignore[arg-type]
                # Its team's other runs can now start on that worker.
                for worker_id in run.attempts.filter(slot_held_until__isnull=False).values_list("worker", flat=True):
                    slots.wake_worker(worker_id)


def _has_due_holds(now: datetime) -> bool:
    """Return whether a run or a slot is due. In SQL, because an idle site calls this ten times a second."""
    query = (
        "SELECT 1 FROM blindrun_run WHERE held_until <= %s "
        "UNION ALL SELECT 1 FROM blindrun_attempt WHERE slot_held_until <= %s LIMIT 1"
    )
    with connection.cursor() as cursor:
        cursor.execute(query, [connection.ops.adapt_datetimefield_value(now)] * 2)
        return cursor.fetchone() is not None


def _change_state(run: Run, state: str, cause: str = "", detail: str = "") -> None:
    """Apply the outcome of `run`, or hold it until the next grid time if `run` is confidential and has started."""
    if run.timed_from is None or run.state == RunState.QUEUED or not settings.TIMING_GRID:
        _apply_outcome(run, state, cause, detail)
        return
    run.held_outcome = {"state": state, "cause": cause, "detail": sanitise_for_database(detail)}
    run.held_until = get_next_grid_time(run.timed_from, timezone.now())
    run.scoring_due_at, run.awaits_evaluator = None, False
    run.save()


def _apply_outcome(run: Run, state: str, cause: str, detail: str) -> None:
    if state == RunState.FINISHED:
        _end_run(run, state)
        if run.kind == "smoke":
            queue_run(
                run.submission, run.phase, hidden=True, by_organiser=run.by_organiser, data_version=run.data_version
            )
        else:
            notify_team(run)
    elif state == RunState.QUEUED and quota.charge_retry(run):
        run.state, run.held_until, run.held_outcome = state, None, None
        run.save()
        messaging.wake_workers(run.resource_class_id)
    else:
        cause = FailureCause.PLATFORM_FAULT if state == RunState.QUEUED else cause
        is_charged = not _refund_run(run, cause)
        _end_run(run, RunState.FAILED, cause, detail)
        if cause in FAULT_CAUSES:
            notify_organisers(run, is_charged=is_charged)
        notify_team(run)


def _refund_run(run: Run, cause: str) -> bool:
    """Refund `run`, which `cause` is about to end, as far as the cap allows. Return whether it costs no quota."""
    if run.by_organiser:
        return True
    if not run.hidden or run.state == RunState.QUEUED:
        quota.refund_submission(run.submission)
        return True
    if cause == FailureCause.CANCELLED:
        return False
    return (quota.refund_fault if cause in FAULT_CAUSES else quota.refund_failure)(run) is not None


def _end_run(run: Run, state: str, cause: str = "", detail: str = "") -> None:
    run.state, run.cause, run.detail, run.ended_at = state, cause, sanitise_for_database(detail), timezone.now()
    run.scoring_due_at, run.upload_due_at, run.awaits_evaluator = None, None, False
    run.held_until, run.held_outcome, run.awaits_approval = None, None, False
    run.save()
    settle_run(run)
    if run.hidden and (state == RunState.FINISHED or run.by_organiser):
        refresh_leaderboard_entries(run.team_id, run.phase_id)
    for child in run.children.filter(state=RunState.QUEUED, awaits_parent=True):
        if state == RunState.FINISHED:
            run.children.filter(pk=child.pk).update(awaits_parent=False)
            messaging.wake_workers(child.resource_class_id)
        else:
            fail_run(child, FailureCause.PARENT_FAILED, NO_PARENT_OUTPUT_MESSAGE)
