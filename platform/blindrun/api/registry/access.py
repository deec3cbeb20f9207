"""Registry authentication, and the scopes that a user can pull and push."""

import base64
from collections.abc import Iterable

from blindrun.access.permissions import can_submit_for_team
from blindrun.models import Team, User
from blindrun.registry.names import get_team_namespace
from blindrun.services.tokens import authenticate_user
from blindrun_runners.images.references import MAX_REFERENCE_LENGTH, REPOSITORY_PATTERN

ACTIONS = ("pull", "push")


def authenticate_login(authorization: str) -> User | None:
    """Return the user of a Basic `authorization` header, in which `docker login` sends an e-mail and an API token."""
    scheme, _, encoded = authorization.partition(" ")
    try:
        email, _, token = base64.b64decode(encoded).decode().rpartition(":")
    except ValueError:
        return None
    user = authenticate_user(token.strip()) if scheme.lower() == "basic" else None
    return user if user and user.email.casefold() == email.strip().casefold() else None


def grant_scopes(user: User, scopes: Iterable[str]) -> dict[str, list[str]]:
    """Return the actions of `scopes`, such as `repository:NAME:pull,push`, that `user` is allowed, by repository.

    A cross-repository mount needs `pull` on its source.
    """
    teams = Team.objects.filter(memberships__user=user, disqualification="").select_related("task")
    teams = teams.exclude(approved=False, task__restricts_data=True)
    namespaces = {get_team_namespace(team) for team in teams if can_submit_for_team(user, team)}
    grants: dict[str, list[str]] = {}
    for scope in scopes:
        match scope.split(":"):
            case ["repository", name, actions] if name.partition("/")[0] in namespaces and _is_valid_repository(name):
                requested = [*grants.get(name, []), *actions.split(",")]
                grants[name] = [action for action in ACTIONS if action in requested]
    return grants


def _is_valid_repository(name: str) -> bool:
    return len(name) <= MAX_REFERENCE_LENGTH and REPOSITORY_PATTERN.fullmatch(name) is not None
