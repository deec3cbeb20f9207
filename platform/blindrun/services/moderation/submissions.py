"""Disqualifying and reinstating a submission."""

from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.models import (
    Disqualification,
    Submission,
    User,
)
from blindrun.services.moderation.decisions import clean_reason, describe_submission, record_decision
from blindrun.services.teams.membership import lock_team


@transaction.atomic
def disqualify_submission(user: User, submission: Submission, *, reason: str) -> None:
    require_permission(user, is_organiser, submission.team.task)
    lock_team(submission.team_id)
    Disqualification.objects.filter(submission=submission).delete()
    Disqualification.objects.create(submission=submission, reason=clean_reason(reason))
    record_decision(user, submission.team, f"Disqualified {describe_submission(submission)}: {clean_reason(reason)}")


@transaction.atomic
def reinstate_submission(user: User, submission: Submission) -> None:
    require_permission(user, is_organiser, submission.team.task)
    lock_team(submission.team_id)
    Disqualification.objects.filter(submission=submission).delete()
    record_decision(user, submission.team, f"Reinstated {describe_submission(submission)}.")
