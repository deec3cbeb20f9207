"""API operations on the caller's team and its invitations."""

from typing import Any

from django.conf import settings
from django.core.validators import validate_email
from django.shortcuts import get_object_or_404
from django.utils import timezone
from ninja import Router

from blindrun.access.permissions import can_view_task, has_accepted_terms, require_permission
from blindrun.api.access import SIGNED_IN, require_user_team
from blindrun.core.schemas.teams import (
    InvitationIn,
    InvitationLinkOut,
    InvitationOut,
    InvitationPreviewOut,
    MembershipIn,
    NewTeamIn,
    TeamOut,
    TeamProfileIn,
)
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.models import Team
from blindrun.queries.registrations import describe_registration
from blindrun.services.teams import membership

router = Router(auth=SIGNED_IN, tags=["teams"])
TEAM_PATH = "tasks/{slug:slug}/team"


@router.get(TEAM_PATH)
def show_team(request: AuthenticatedRequest, slug: str) -> TeamOut:
    return _serialise_team(request, require_user_team(request, slug))


@router.post(TEAM_PATH)
def create_team(request: AuthenticatedRequest, slug: str, body: NewTeamIn) -> TeamOut:
    return _serialise_team(
        request, membership.create_team(request.user, get_task_or_404(request, slug), **body.model_dump())
    )


@router.patch(TEAM_PATH)
def update_team(request: AuthenticatedRequest, slug: str, body: TeamProfileIn) -> TeamOut:
    """Update your team's profile and answers, and your own contact details. Omitted fields keep their values."""
    team = require_user_team(request, slug)
    changes: dict[str, Any] = {"name": team.name} | body.model_dump(exclude_unset=True)
    return _serialise_team(request, membership.update_team(request.user, team, **changes))


@router.post(f"{TEAM_PATH}/leave", response={204: None})
def leave_team(request: AuthenticatedRequest, slug: str) -> None:
    membership.leave_team(request.user, require_user_team(request, slug))


@router.post(f"{TEAM_PATH}/terms")
def accept_terms(request: AuthenticatedRequest, slug: str) -> TeamOut:
    """Accept the task's current terms."""
    team = require_user_team(request, slug)
    membership.accept_terms(request.user, team.task)
    return _serialise_team(request, team)


@router.post(f"{TEAM_PATH}/invitations")
def create_invitation(request: AuthenticatedRequest, slug: str, body: InvitationIn) -> InvitationLinkOut:
    """E-mail a single-use link, which only the account with that address can accept."""
    team, email = require_user_team(request, slug), body.email.strip()
    validate_email(email)
    return InvitationLinkOut(url=settings.SITE_URL + membership.invite_member(request.user, team, email=email))


@router.delete(f"{TEAM_PATH}/invitations/{{int:id}}", response={204: None})
def withdraw_invitation(request: AuthenticatedRequest, slug: str, id: int) -> None:
    team = require_user_team(request, slug)
    membership.withdraw_invitation(request.user, team, get_object_or_404(team.invitations, pk=id).pk)


@router.get("invitations/{slug:token}")
def show_invitation(request: AuthenticatedRequest, token: str) -> InvitationPreviewOut:
    """Return the invitation's task and team, and the terms that a new member must accept."""
    team = membership.find_invitation(token).team
    require_permission(request.user, can_view_task, team.task)
    return InvitationPreviewOut(
        task=team.task.slug,
        team=team.name,
        terms=team.task.terms,
        requires_member_names=team.task.requires_member_names,
    )


@router.post("invitations/{slug:token}")
def accept_invitation(request: AuthenticatedRequest, token: str, body: MembershipIn) -> TeamOut:
    """Join the inviting team. `token` is the last segment of the invitation's URL."""
    require_permission(request.user, can_view_task, membership.find_invitation(token).team.task)
    return _serialise_team(request, membership.accept_invitation(request.user, token, **body.model_dump()))


def _serialise_team(request: AuthenticatedRequest, team: Team) -> TeamOut:
    task, copied_fields = team.task, ("name", *membership.PROFILE_FIELDS, "approved", "is_trial", "disqualification")
    invitations = team.invitations.filter(expires_at__gt=timezone.now()).order_by("id")
    return TeamOut(
        **{field: getattr(team, field) for field in copied_fields},
        **describe_registration(team).get_details(),
        task=task.slug,
        terms_accepted=has_accepted_terms(request.user, task),
        members=list(team.memberships.order_by("id").values_list("user__email", flat=True)),
        invitations=[InvitationOut.model_validate(invitation) for invitation in invitations],
    )
