"""An organiser's actions on runs: revealing, stopping, rerunning and refunding them."""

from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import (
    QuotaEntry,
    Run,
    Submission,
    Task,
    User,
)
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.audit import write_audit_entry
from blindrun.services.moderation.decisions import describe_submission, record_decision
from blindrun.services.runs import lifecycle
from blindrun.services.runs.faults import get_faulted_runs, get_unrefunded_runs
from blindrun.services.runs.stages import get_lineage
from blindrun.services.teams import quota
from blindrun.services.teams.membership import lock_team


@transaction.atomic
def reveal_scores(user: User, run: Run) -> None:
    """Show the live scores of `run` to its team only."""
    require_permission(user, is_organiser, run.task)
    record_decision(user, run.team, f"Revealed the scores of run {run.pk}, of {describe_submission(run.submission)}.")
    if not Run.objects.filter(pk=run.pk, hidden=True, scores_revealed=False).update(scores_revealed=True):
        raise RuleViolationError(f"The team can already see the scores of run {run.pk}.")


@transaction.atomic
def reveal_log(user: User, run: Run) -> None:
    """Show the log and output of `run` to its team. They can hold the hidden inputs, outside the leak budget."""
    require_permission(user, is_organiser, run.task)
    record_decision(
        user, run.team, f"Revealed the log and output of run {run.pk}, of {describe_submission(run.submission)}."
    )
    ended_run = Run.objects.filter(pk=run.pk, hidden=True, log_revealed=False).exclude(state__in=ACTIVE_STATES)
    if not ended_run.update(log_revealed=True):
        raise RuleViolationError(f"Run {run.pk} has not ended, or its team can already see its log.")


@transaction.atomic
def rerun_submission(user: User, run: Run) -> Run:
    """Queue a new run of the submission of `run`, at no quota cost. When it finishes, it supersedes `run`."""
    require_permission(user, is_organiser, run.task)
    submission = run.submission
    write_audit_entry(user, run.task, f"Reran {describe_submission(submission)}.")
    lock_team(run.team_id)
    if submission.runs.filter(phase=run.phase, state__in=ACTIVE_STATES).exists():
        raise RuleViolationError("This submission has a run that has not ended yet.")
    if Submission.objects.filter(pk=submission.pk, files_deleted=True).exists():
        raise RuleViolationError("The team has deleted the files of this submission.")
    if any(stage.image and not stage.image.is_ready for stage in get_lineage(submission)):
        raise RuleViolationError("The image of this submission, or of an earlier stage, was never uploaded.")
    return lifecycle.queue_run(submission, run.phase, hidden=run.hidden, by_organiser=True)


@transaction.atomic
def stop_run(user: User, run: Run) -> None:
    require_permission(user, is_organiser, run.task)
    write_audit_entry(user, run.task, f"Stopped run {run.pk}, of {describe_submission(run.submission)}.")
    run = lifecycle.lock_run(run.pk, run.team_id)
    if not run.active:
        raise RuleViolationError("This run has already ended.")
    lifecycle.cancel_run(run, by_organiser=True)


@transaction.atomic
def rerun_faulted_runs(user: User, task: Task) -> None:
    """Rerun each of `get_faulted_runs`, parents first, with its submission time and at no quota cost."""
    require_permission(user, is_organiser, task)
    faulted_runs = get_faulted_runs(task.pk)
    for run in faulted_runs.order_by("team", "id"):
        lock_team(run.team_id)
        if faulted_runs.filter(pk=run.pk).exists():
            rerun_submission(user, run)


@transaction.atomic
def refund_faulted_runs(user: User, task: Task) -> None:
    """Grant one run for each of `get_unrefunded_runs`."""
    require_permission(user, is_organiser, task)
    for run in get_unrefunded_runs(task.pk).order_by("team", "id"):
        lock_team(run.team_id)
        if quota.refund_submission(run.submission, kind=QuotaEntry.Kind.GRANT):
            record_decision(user, run.team, f"Refunded run {run.pk}, of {describe_submission(run.submission)}.")
