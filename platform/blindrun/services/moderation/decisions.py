"""Shared by the moderation services: recording a decision and validating its reason."""

from django.urls import reverse

from blindrun.core.errors import RuleViolationError
from blindrun.core.formatting import sanitise_for_database
from blindrun.models import (
    Submission,
    Team,
    User,
)
from blindrun.services.audit import write_audit_entry
from blindrun.services.mail import queue_mail
from blindrun.services.runs.leaderboard_entries import refresh_all_leaderboard_entries
from blindrun.services.teams.membership import lock_team


def record_decision(user: User, team: Team, decision: str, **changes: object) -> None:
    """Write `decision` to the audit log, apply `changes` to `team`, refresh its entries and e-mail its members."""
    write_audit_entry(user, team.task, decision)
    lock_team(team.pk)
    Team.objects.filter(pk=team.pk).update(**changes)
    refresh_all_leaderboard_entries(team.pk)
    recipients = team.memberships.values_list("user__email", flat=True)
    link = reverse("team", args=[team.task.slug])
    queue_mail(
        recipients, f"A decision about your team in {team.task}", f"From the task's audit log: {decision}", link=link
    )


def clean_reason(reason: str) -> str:
    """Return `reason` as it is stored. Raise RuleViolationError if it is empty or too long."""
    if not 0 < len(reason.strip()) <= 2000:
        raise RuleViolationError("A reason of 1 to 2,000 characters is required. It is shown to the team.")
    return sanitise_for_database(reason.strip())


def describe_submission(submission: Submission) -> str:
    return f"submission {submission.pk} by the team {submission.team}"
