"""The models that a submission can mount: those that its task allows, and those that its team has uploaded."""

from collections.abc import Iterable

from django.db.models import Q

from blindrun.core.errors import RuleViolationError
from blindrun.models import Submission, Team, TeamModel
from blindrun.services.teams.admission import get_submission_window
from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX
from blindrun_runners.job import is_team_revision

# For runs. It matches a revision that satisfies `is_team_revision`, in the text of the JSON object.
USES_TEAM_MODELS = Q(submission__mounted_models__regex=': "[0-9a-f]{64}"')


def get_mountable_models(team: Team) -> dict[str, str]:
    """Return the revision of each model that `team` can mount, by name."""
    uploaded = {model.name: model.revision for model in team.uploaded_models.filter(status=TeamModel.Status.READY)}
    return uploaded | dict(team.task.allowed_models)


def resolve_models(team: Team, names: Iterable[str]) -> dict[str, str]:
    """Return the revision of each model in `names`. Raise RuleViolationError unless `team` can mount them all."""
    if not (names := list(names)):
        return {}
    revisions = get_mountable_models(team)
    if unknown := [name[:200] for name in names if name not in revisions]:
        problem = "The organisers have not allowed the model"
        if unknown[0].startswith(TEAM_MODEL_PREFIX):
            problem = "Your team has not uploaded the model"
        raise RuleViolationError(f"{problem} {unknown[0]}. Allowed models: {', '.join(sorted(revisions)) or 'none'}.")
    return {name: revisions[name] for name in names}


def check_team_models(submission: Submission, names: Iterable[str]) -> None:
    """Raise RuleViolationError unless `submission` may mount the uploaded models among `names`.

    The caller holds the team's lock, so none of them can be deleted until the submission is saved.
    """
    team = submission.team
    if not (names := [name for name in names if is_team_revision(submission.mounted_models[name])]):
        return
    models = {model.name: model for model in team.uploaded_models.all()}
    deadline = get_submission_window(team, submission.phase).closes_at if submission.replaces else None
    for name in names:
        if name not in models or models[name].revision != submission.mounted_models[name]:
            raise RuleViolationError(f"The model {name} has just been deleted. Upload it again.")
        if deadline and models[name].created_at > deadline:
            raise RuleViolationError(
                "A resubmission keeps the original submission time, "
                f"so it cannot mount {name}, which was uploaded after the deadline."
            )
