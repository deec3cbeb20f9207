"""API operations with which organisers list and moderate teams."""

from typing import Any

from django.shortcuts import get_object_or_404

from blindrun.api.access import resolve_phase
from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.organiser import (
    EmailIn,
    ExtensionIn,
    ExtraLimitsIn,
    GrantIn,
    ReasonIn,
    TeamDetailOut,
    TeamPhaseOut,
    TeamRowOut,
)
from blindrun.models import Team, User
from blindrun.services.moderation import teams as team_moderation
from blindrun.services.tasks.phase_times import parse_phase_time
from blindrun.services.teams.admission import get_submission_window
from blindrun.services.teams.quota import get_remaining_quota
from blindrun.services.usage.limits import get_usage, set_extra_limits

router = create_router()
TEAM_PATH = f"{PREFIX}/teams/{{int:id}}"


@router.get(f"{PREFIX}/teams")
def list_teams(request: OrganiserRequest, slug: str, name: Text = "", offset: Offset = 0) -> list[TeamRowOut]:
    """List the teams, or those called `name` in any letter case: at most 1,000, oldest first."""
    teams = request.task.teams.filter(name__iexact=name) if name else request.task.teams.all()
    page = select_page(teams.defer("description").order_by("id").prefetch_related("memberships__user"), offset)
    return [TeamRowOut(**_get_row_fields(team)) for team in page]


@router.get(TEAM_PATH)
def show_team(request: OrganiserRequest, slug: str, id: int) -> TeamDetailOut:
    """Return a team with its usage, and its deadline and remaining runs in each phase."""
    team = get_object_or_404(request.task.teams.prefetch_related("memberships__user"), pk=id)
    windows = [(phase, get_submission_window(team, phase)) for phase in request.task.phases.all()]
    return TeamDetailOut(
        **_get_row_fields(team),
        extra_storage_mb=team.extra_storage_mb,
        extra_worker_hours=team.extra_worker_hours,
        usage=get_usage(team),
        phases=[
            TeamPhaseOut(
                phase=phase.name,
                closes_at=window.closes_at,
                admits_late=window.admits_late,
                quota_left=get_remaining_quota(team, phase),
            )
            for phase, window in windows
        ],
    )


@router.put(f"{TEAM_PATH}/disqualification")
def disqualify_team(request: OrganiserRequest, slug: str, id: int, body: ReasonIn) -> TeamDetailOut:
    """Disqualify a team, or reject its registration."""
    team_moderation.disqualify_team(request.user, _get_team(request, id), reason=body.reason)
    return show_team(request, slug, id)


@router.delete(f"{TEAM_PATH}/disqualification")
def reinstate_team(request: OrganiserRequest, slug: str, id: int) -> TeamDetailOut:
    team_moderation.reinstate_team(request.user, _get_team(request, id))
    return show_team(request, slug, id)


@router.post(f"{TEAM_PATH}/members/remove")
def remove_member(request: OrganiserRequest, slug: str, id: int, body: EmailIn) -> TeamDetailOut:
    team = _get_team(request, id)
    member = get_object_or_404(User, memberships__team=team, email__iexact=body.email.strip())
    team_moderation.remove_member(request.user, team, member)
    return show_team(request, slug, id)


@router.patch(f"{TEAM_PATH}/limits")
def update_limits(request: OrganiserRequest, slug: str, id: int, body: ExtraLimitsIn) -> TeamDetailOut:
    """Set what the team may use beyond the site's limits."""
    team = _get_team(request, id)
    current = {name: getattr(team, name) for name in ExtraLimitsIn.model_fields}
    set_extra_limits(request.user, team, **current | body.model_dump(exclude_unset=True))
    return show_team(request, slug, id)


@router.put(f"{TEAM_PATH}/extension")
def extend_deadline(request: OrganiserRequest, slug: str, id: int, body: ExtensionIn) -> TeamDetailOut:
    """Set the team's deadline in a phase, and whether it may submit late, unranked."""
    team, phase = _get_team(request, id), resolve_phase(request.task, str(body.phase))
    closes_at = parse_phase_time("closes_at", body.closes_at, phase.time_zone)
    team_moderation.extend_deadline(request.user, team, phase, closes_at=closes_at, admits_late=body.admits_late)
    return show_team(request, slug, id)


@router.post(f"{TEAM_PATH}/grants")
def grant_runs(request: OrganiserRequest, slug: str, id: int, body: GrantIn) -> TeamDetailOut:
    """Add runs to the team's quota in a phase."""
    team, phase = _get_team(request, id), resolve_phase(request.task, str(body.phase))
    team_moderation.grant_runs(request.user, team, phase, **body.model_dump(exclude={"phase"}))
    return show_team(request, slug, id)


def _get_team(request: OrganiserRequest, team_id: int) -> Team:
    return get_object_or_404(request.task.teams, pk=team_id)


def _get_row_fields(team: Team) -> dict[str, Any]:
    fields = {name: getattr(team, name) for name in TeamRowOut.model_fields.keys() - {"members"}}
    return fields | {"members": sorted(membership.user.email for membership in team.memberships.all())}
