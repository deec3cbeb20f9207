"""API authentication, and look-ups of the caller's team, a phase and a track.

The caller is authenticated from the headers before any body is read, and stored in `request.user`.
"""

from django.conf import settings
from django.http import HttpRequest
from django.shortcuts import get_object_or_404
from ninja.security import APIKeyCookie, HttpBearer
from ninja.utils import check_csrf

from blindrun.access.permissions import RequestUser
from blindrun.api.errors import ApiError
from blindrun.core.errors import ErrorCode, RuleViolationError
from blindrun.http.authentication import get_token_owner
from blindrun.http.lookups import find_user_team, select_phase
from blindrun.models import Phase, Task, Team, Track, User


class TokenAuth(HttpBearer):
    def __call__(self, request: HttpRequest) -> User | None:
        # Basic credentials are for a proxy in front of the site.
        if request.headers.get(self.header, "Basic ").startswith("Basic "):
            return None
        user = super().__call__(request)
        if user is None:
            raise ApiError(
                401,
                ErrorCode.INVALID_TOKEN,
                f"This token is invalid or revoked. Create one at {settings.SITE_URL}/account/tokens/.",
            )
        request.user = user
        return user

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        return get_token_owner(request)


class SessionAuth(APIKeyCookie):
    param_name = settings.SESSION_COOKIE_NAME

    def authenticate(self, request: HttpRequest, key: str | None) -> RequestUser | None:
        if not request.user.is_authenticated:
            return None
        # The CSRF check reads a form's body, so it runs only for an authenticated user.
        if check_csrf(request):
            raise ApiError(
                403,
                ErrorCode.CSRF_FAILED,
                "The request has no valid X-CSRFToken header: reload the page and try again.",
            )
        return request.user


def allow_anonymous(request: HttpRequest) -> bool:
    return True


SIGNED_IN = [TokenAuth(), SessionAuth(csrf=False)]
ANYONE = [*SIGNED_IN, allow_anonymous]


def require_user_team(request: HttpRequest, slug: str) -> Team:
    """Return the caller's team in the task `slug`. Raise ApiError if there is none."""
    if team := find_user_team(request, slug):
        return team
    raise ApiError(
        400,
        ErrorCode.TEAM_REQUIRED,
        f"You are in no team of this task: form one with `blindrun team create {slug} NAME`, or join one.",
    )


def resolve_phase(task: Task, id_or_name: str) -> Phase:
    """Return the phase of `task` whose id or name is `id_or_name`. If that is empty, return the default phase."""
    phases = list(task.phases.select_related("split"))
    id_matches = [phase for phase in phases if str(phase.pk) == id_or_name]
    matches = id_matches or [phase for phase in phases if phase.name.casefold() == id_or_name.strip().casefold()]
    if id_or_name and phases and len(matches) != 1:
        names = ", ".join(f"{phase.pk} ({phase})" for phase in phases)
        raise ApiError(
            404,
            ErrorCode.PHASE_NOT_FOUND,
            f"Invalid value for `phase`: expected the id of one of this task's phases: {names}.",
        )
    if phase := matches[0] if id_or_name and matches else select_phase(phases, None):
        return phase
    raise RuleViolationError("This task has no test set yet: wait for the organisers to add one.")


def resolve_track(task: Task, name: str) -> Track:
    """Return the track `name` of `task`, or its first track if `name` is empty."""
    return get_object_or_404(task.tracks, name=task.spec.get_track(name or None).name)
