"""Publishing a submission as a system that anyone can download, and withdrawing it."""

from django.db import transaction
from django.utils import timezone

from blindrun.access.permissions import can_manage_team, can_view_submission, require_permission
from blindrun.access.visibility import is_attributable
from blindrun.core.errors import RuleViolationError
from blindrun.core.licences import clean_licence
from blindrun.models import PublishedSystem, RunState, Submission, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.moderation.decisions import describe_submission, record_decision
from blindrun.services.teams.membership import lock_team

MAX_PUBLICATIONS = 20  # of one submission, including withdrawn ones


def find_publication(submission: Submission) -> PublishedSystem | None:
    return submission.published_systems.filter(withdrawn_at=None).first()


def get_rejection_reason(submission: Submission) -> str:
    """Return why `submission` cannot be published, or "".

    A finished hidden run needs an approved team, so the site is no file host for any account. It also keeps the files
    of the submission and of its earlier stages from being deleted.
    """
    if submission.kind != Submission.Kind.IMAGE:
        return "Only an image or code that predicts can be published. Its training stages are published with it."
    if submission.team.disqualification or hasattr(submission, "disqualification"):
        return "A disqualified submission cannot be published."
    if not submission.team.task.published:
        return "The task is a draft, and a published system is public."
    if not submission.runs.filter(hidden=True, state=RunState.FINISHED).exists():
        return "A system can be published once it has finished a run on a test set."
    if not is_attributable(submission):
        return "Teams are anonymous in this task, so a system can be published once its phase's results are."
    return ""


@transaction.atomic
def publish_system(user: User, submission: Submission, *, licence: str) -> PublishedSystem:
    """Let anyone download `submission` under the SPDX expression `licence`. Repeating the call changes nothing."""
    require_permission(user, can_manage_team, submission.team)
    licence = clean_licence(licence)
    lock_team(submission.team_id)
    if reason := get_rejection_reason(submission):
        raise RuleViolationError(reason)
    if publication := find_publication(submission):
        if publication.licence != licence:
            raise RuleViolationError(
                f"This system is published under {publication.licence}. Withdraw it to publish it under {licence}."
            )
        return publication
    if submission.published_systems.count() >= MAX_PUBLICATIONS:
        raise RuleViolationError(f"A submission can be published at most {MAX_PUBLICATIONS} times.")
    write_audit_entry(user, submission.team.task, f"Published {describe_submission(submission)} under {licence}.")
    return submission.published_systems.create(licence=licence)


@transaction.atomic
def withdraw_system(user: User, submission: Submission) -> None:
    """End the publication of `submission`, if any. `user` is in its team, or an organiser, who thereby e-mails it."""
    require_permission(user, can_view_submission, submission)
    lock_team(submission.team_id)
    if submission.published_systems.filter(withdrawn_at=None).update(withdrawn_at=timezone.now()):
        action = f"Withdrew the published system of {describe_submission(submission)}."
        if can_manage_team(user, submission.team):
            write_audit_entry(user, submission.team.task, action)
        else:
            record_decision(user, submission.team, action)
