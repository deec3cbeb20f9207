"""Finding, downloading and deleting a team's models."""

from django.db import transaction

from blindrun.access.permissions import can_manage_team, require_permission
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.models import Team, TeamModel, User
from blindrun.services.team_models.uploads import discard_upload
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.deletion import release_files

MAX_LISTED_SUBMISSIONS = 10


def get_model(team: Team, short_name: str) -> TeamModel:
    """Return the model `short_name` of `team`, or raise NotFoundError."""
    if model := team.uploaded_models.filter(short_name=short_name.replace("\0", "")).first():
        return model
    raise NotFoundError


@transaction.atomic
def delete_model(user: User, team: Team, short_name: str) -> None:
    """Delete the model `short_name` of `team` or its unfinished upload, unless a stored submission mounts it."""
    require_permission(user, can_manage_team, team)
    model = get_model(team := lock_team(team.pk), short_name)
    if model.status != TeamModel.Status.READY:
        discard_upload(model)
        return
    dependants = team.submissions.filter(files_deleted=False, mounted_models__has_key=model.name).order_by("id")
    if submission_ids := list(dependants.values_list("id", flat=True)[:MAX_LISTED_SUBMISSIONS]):
        raise RuleViolationError(
            f"The model {model} cannot be deleted, because these submissions mount it: "
            f"{', '.join(map(str, submission_ids))}. Delete their files on your team's Usage page first. "
            "A submission that was evaluated on a test set stays stored, with its models."
        )
    model.delete()
    release_files({team.pk: {model.revision}})
