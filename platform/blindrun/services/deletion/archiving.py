"""Archiving a task, a test set or a submission. It deletes nothing, and can be undone."""

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Phase, Split, Submission, Task, User
from blindrun.models.tasks import SMOKE
from blindrun.services.audit import write_audit_entry
from blindrun.services.moderation.decisions import describe_submission, record_decision
from blindrun.services.tasks.creation import lock_task
from blindrun.services.teams.membership import lock_team


@transaction.atomic
def archive_task(user: User, task: Task, *, archived: bool = True) -> None:
    """Close `task` to registrations and submissions, and list it last. Restore it if not `archived`."""
    require_permission(user, is_organiser, task)
    lock_task(task)
    if task.archived != archived:
        closures = _close_phases(task.phases.all()) if archived else ""
        task.archived = archived
        task.save(update_fields=["archived"])
        write_audit_entry(user, task, f"{_get_verb(archived)} the task.{closures}")


@transaction.atomic
def archive_split(user: User, split: Split, *, archived: bool = True) -> None:
    """Close the phases on `split` to submissions. Restore it if not `archived`."""
    require_permission(user, is_organiser, split.task)
    if split.name == SMOKE:
        raise RuleViolationError("The smoke split cannot be archived, because every image runs on it first.")
    lock_task(split.task)
    if Split.objects.filter(pk=split.pk, archived=not archived).update(archived=archived):
        closures = _close_phases(split.phases.all()) if archived else ""
        write_audit_entry(user, split.task, f"{_get_verb(archived)} the test set “{split}”.{closures}")


@transaction.atomic
def archive_submission(user: User, submission: Submission, *, archived: bool = True) -> None:
    """Remove `submission` from the leaderboards, and e-mail its team. Restore it if not `archived`."""
    require_permission(user, is_organiser, submission.team.task)
    lock_team(submission.team_id)
    if Submission.objects.filter(pk=submission.pk, archived=not archived).update(archived=archived):
        record_decision(user, submission.team, f"{_get_verb(archived)} {describe_submission(submission)}.")


def _get_verb(archived: bool) -> str:
    return "Archived" if archived else "Restored"


def _close_phases(phases: QuerySet[Phase]) -> str:
    """Set the deadline of the open `phases` to now, and return a sentence about each for the audit log."""
    now = timezone.now()
    # An earlier opening time would start the downloads of its test set.
    if upcoming := phases.filter(opens_at__gte=now).first():
        raise RuleViolationError(f"The phase “{upcoming}” has not opened yet. Delete it before archiving.")
    open_phases = phases.filter(Q(closes_at=None) | Q(closes_at__gt=now))
    closures = "".join(f" Closed the phase “{phase}”." for phase in open_phases)
    open_phases.update(closes_at=now)
    return closures
