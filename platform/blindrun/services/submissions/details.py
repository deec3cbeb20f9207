"""A submission's description, paper link, source URL and commit, which its team can change at any time."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.db import transaction

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.formatting import sanitise_for_database
from blindrun.core.schemas.submission_details import MAX_DESCRIPTION_CHARACTERS, SubmissionDetailsOut
from blindrun.models import Submission, SubmissionDetails, User
from blindrun.models.submission_details import DETAIL_FIELDS
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, charge_storage, reduce_charge


def get_details(submission: Submission) -> SubmissionDetailsOut:
    """Return the details of `submission`. A copy in a later edition has those of its origin."""
    details = getattr(submission.origin or submission, "details", None)
    return SubmissionDetailsOut.model_validate(details or {})


@transaction.atomic
def update_details(user: User, submission: Submission, **values: str) -> None:
    """Set the fields of DETAIL_FIELDS that are in `values`."""
    require_permission(user, can_manage_team, submission.team)
    lock_team(submission.team_id)
    save_details(submission, clean_details(values), user_id=user.pk)


def clean_details(values: Mapping[str, str]) -> dict[str, str]:
    """Return `values` as they are stored. Raise ValidationError, with the field's name, for an invalid one."""
    cleaned = {name: sanitise_for_database(text.replace("\r\n", "\n").strip()) for name, text in values.items()}
    if "commit" in cleaned:
        cleaned["commit"] = cleaned["commit"].lower()
    if (length := len(cleaned.get("description", ""))) > MAX_DESCRIPTION_CHARACTERS:
        raise ValidationError(
            {"description": f"Enter at most {MAX_DESCRIPTION_CHARACTERS:,} characters; got {length:,}."}
        )
    SubmissionDetails(**cleaned).clean_fields(exclude=["submission"])
    return cleaned


def save_details(submission: Submission, values: Mapping[str, str], *, user_id: int) -> None:
    """Store `values`, a result of `clean_details`, and charge their size. The caller holds the team's lock."""
    details = SubmissionDetails.objects.filter(pk=submission.pk).first() or SubmissionDetails(submission=submission)
    old_size = _measure_size(details)
    for name, value in values.items():
        setattr(details, name, value)
    if (size := _measure_size(details)) > old_size:
        charge_storage(submission.team_id, Kind.DETAILS, {str(submission.pk): size}, user_id=user_id)
    elif old_size:
        reduce_charge(submission.team_id, Kind.DETAILS, str(submission.pk), old_size - size)
    if size or old_size:
        details.save()
    submission.details = details


def _measure_size(details: SubmissionDetails) -> int:
    return sum(len(getattr(details, name).encode()) for name in DETAIL_FIELDS)
