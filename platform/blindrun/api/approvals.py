"""API operations with which organisers approve teams."""

from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import SIGNED_IN
from blindrun.api.errors import ApiError
from blindrun.core.errors import ErrorCode, RuleViolationError
from blindrun.core.schemas.registration import TeamRegistrationOut
from blindrun.core.schemas.teams import MAX_LISTED_TEAMS, ApprovalIn, RegistrationOut, WaitingTeamsOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.queries.registrations import describe_registration, describe_registrations
from blindrun.services.moderation import teams as team_moderation

router = Router(auth=SIGNED_IN, tags=["teams"])


@router.get("tasks/{slug:slug}/teams/waiting")
def list_waiting_teams(request: AuthenticatedRequest, slug: str) -> WaitingTeamsOut:
    """For organisers: list the teams that wait for approval."""
    task = get_task_or_404(request, slug, is_organiser)
    waiting = task.teams.filter(approved=False, disqualification="")
    oldest = describe_registrations(task, waiting.order_by("id")[:MAX_LISTED_TEAMS])
    return WaitingTeamsOut(count=waiting.count(), teams=[_serialise_team(team) for team in oldest])


@router.post("tasks/{slug:slug}/teams/approve")
def approve_team(request: AuthenticatedRequest, slug: str, approval: ApprovalIn) -> RegistrationOut:
    """For organisers: approve a team, which starts its waiting runs. Approving it again changes nothing."""
    teams = get_task_or_404(request, slug, is_organiser).teams.filter(is_baseline=False, edition="")
    name = " ".join(approval.team.split())
    team = teams.filter(name=name).first() or teams.filter(name__iexact=name).first()
    if team is None:
        raise ApiError(
            404,
            ErrorCode.TEAM_NOT_FOUND,
            f"No team is named “{name[:60]}”. `blindrun team waiting {slug}` lists the waiting teams.",
        )
    if team.disqualification:
        raise RuleViolationError(f"The team {team} is {team.exclusion}. Reverse that on its page under Organise.")
    team_moderation.approve_team(request.user, team)
    team.refresh_from_db()
    return _serialise_team(describe_registration(team))


def _serialise_team(registration: TeamRegistrationOut) -> RegistrationOut:
    members = sorted(contact.email for contact in registration.contacts)
    return RegistrationOut.model_validate(dict(registration, members=members))
