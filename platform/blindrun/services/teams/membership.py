"""Team registration: creating a team, membership, invitations and accepting the task's terms."""

import secrets
from collections.abc import Mapping
from datetime import timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.urls import reverse
from django.utils import timezone

from blindrun.access.permissions import RequestUser, can_manage_team, can_view_task, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import Invitation, Membership, Task, Team, User
from blindrun.models.base import hash_token
from blindrun.services.mail import queue_mail
from blindrun.services.teams.names import create_duplicate_name_error, set_name_key
from blindrun.services.teams.registration import CONTACT_FIELDS, set_answers, set_contact

PROFILE_FIELDS = ("affiliation", "description", "paper_url")
MAX_MEMBERS = 30
MAX_INVITATIONS_PER_DAY = 30
INVITATION_LIFETIME = timedelta(days=14)


def get_team(user: RequestUser, task: Task) -> Team | None:
    return Team.objects.filter(task=task, memberships__user=user.pk).first() if user.is_authenticated else None


def lock_team(team_id: int) -> Team:
    """Lock and return a team. Take this lock first to change its members, quota, runs or leaderboard entries."""
    return Team.objects.select_for_update(no_key=True).get(pk=team_id)


@transaction.atomic
def create_team(
    user: User,
    task: Task,
    *,
    name: str,
    accepts_terms: bool = False,
    answers: Mapping[str, str] | None = None,
    contact: Mapping[str, str] | None = None,
    **profile: str,
) -> Team:
    """Create a team with its registration `answers`, and `user` as its first member, with the details `contact`.

    An organiser gets a trial team, which can submit to a draft task or a closed phase, and is never ranked.
    """
    require_permission(user, can_view_task, task)
    is_trial = is_organiser(user, task)
    team = Team(task=task, is_trial=is_trial, approved=is_trial or not task.approves_teams)
    set_answers(team, answers or {})
    _save_profile(team, name, profile)
    add_member(team, user, accepts_terms=accepts_terms, contact=contact)
    if not team.approved:
        body = (
            f"The team {team}, registered by {user.email}, is awaiting your approval. Each approved team has its own "
            "quota on the hidden test set, so check that its members are in no other team."
        )
        recipients = task.organisers.values_list("email", flat=True)
        queue_mail(
            recipients, f"A team requests approval for {task}", body, link=reverse("organise_teams", args=[task.slug])
        )
    return team


@transaction.atomic
def update_team(
    user: User,
    team: Team,
    *,
    name: str,
    answers: Mapping[str, str] | None = None,
    contact: Mapping[str, str] | None = None,
    **profile: str,
) -> Team:
    """Change the profile and registration `answers` of `team`, and the details `contact` of its member `user`."""
    require_permission(user, can_manage_team, team)
    team = lock_team(team.pk)
    set_answers(team, answers or {})
    _save_profile(team, name, profile)
    if contact and (member := team.memberships.filter(user=user).first()):
        set_contact(member, contact)
        member.save(update_fields=CONTACT_FIELDS)
    return team


@transaction.atomic
def add_member(
    team: Team, user: User, *, accepts_terms: bool = False, contact: Mapping[str, str] | None = None
) -> None:
    task = team.task
    if task.archived:
        raise RuleViolationError("This task is archived, so it accepts no registration.")
    if task.terms and not accepts_terms:
        raise RuleViolationError("Accept the task's terms to take part.")
    if not team.is_trial and (is_organiser(user, task) or task.former_organisers.contains(user)):
        raise RuleViolationError(
            "A current or former organiser has had access to the hidden data and cannot be in a ranked team."
        )
    lock_team(team.pk)
    if team.memberships.count() >= MAX_MEMBERS:
        raise RuleViolationError(f"A team can have at most {MAX_MEMBERS} members.")
    if team.is_trial and not is_organiser(user, task):
        raise RuleViolationError("Only organisers can be in an organiser's trial team.")
    if Membership.objects.filter(user=user, task=task).exclude(team=team).exists():
        raise RuleViolationError("You are already in a team for this task, and a user can be in only one.")
    member = Membership(team=team, user=user, task=task, accepted_terms=task.terms_digest)
    set_contact(member, contact or {})
    try:
        member.save()
    except IntegrityError:
        raise RuleViolationError("You are already in a team for this task.") from None


def accept_terms(user: User, task: Task) -> None:
    if not Membership.objects.filter(user=user, task=task).update(accepted_terms=task.terms_digest):
        raise RuleViolationError("Create or join a team first.")


@transaction.atomic
def leave_team(user: User, team: Team) -> None:
    require_permission(user, can_manage_team, team)
    # Otherwise a user could leave and create a new team, to reset the quota or evade a disqualification.
    deleted_submissions = team.quota_entries.exclude(deleted_submission_time=None)
    if lock_team(team.pk).disqualification or team.submissions.exists() or deleted_submissions.exists():
        raise RuleViolationError(
            "Your team has submitted or was disqualified, so only the organisers can remove you from it."
        )
    # Deleting the team would end its charges while the bytes remain.
    charges = team.storage_charges if team.memberships.count() == 1 else team.storage_charges.filter(user=user)
    if charges.exists():
        raise RuleViolationError(
            "Your team still uses storage. Delete its files on its Usage page, or ask the organisers."
        )
    team.memberships.filter(user=user).delete()
    if not team.memberships.exists():
        team.delete()


@transaction.atomic
def invite_member(user: User, team: Team, *, email: str) -> str:
    """E-mail a single-use invitation link to `email`. Return its path, so that it can also be shared directly."""
    require_permission(user, can_manage_team, team)
    lock_team(team.pk)
    recent_invitations = Invitation.objects.filter(invited_by=user, created_at__gt=timezone.now() - timedelta(days=1))
    if recent_invitations.count() >= MAX_INVITATIONS_PER_DAY:
        raise RuleViolationError(f"You can send at most {MAX_INVITATIONS_PER_DAY} invitations in 24 hours.")
    token = secrets.token_urlsafe(24)
    Invitation.objects.create(
        team=team,
        invited_by=user,
        email=email.lower(),
        token_hash=hash_token(token),
        expires_at=timezone.now() + INVITATION_LIFETIME,
    )
    link = reverse("invitation", args=[token])
    body = f"{user.email} invites you to the team “{team}” in the shared task {team.task}."
    queue_mail([email], f"An invitation to a team in {team.task}", body, link=link)
    return link


def withdraw_invitation(user: User, team: Team, invitation_id: int) -> None:
    require_permission(user, can_manage_team, team)
    team.invitations.filter(pk=invitation_id).update(expires_at=timezone.now())


def find_invitation(token: str) -> Invitation:
    valid_invitations = Invitation.objects.filter(token_hash=hash_token(token), expires_at__gt=timezone.now())
    if invitation := valid_invitations.select_related("team__task").first():
        return invitation
    raise RuleViolationError("This invitation was used or withdrawn, or has expired. Ask the team for a new one.")


@transaction.atomic
def accept_invitation(
    user: User, token: str, *, accepts_terms: bool = False, contact: Mapping[str, str] | None = None
) -> Team:
    lock_team(find_invitation(token).team_id)
    invitation = find_invitation(token)
    addresses = user.emailaddress_set.filter(email=invitation.email)  # type: ignore[attr-defined]
    if not (addresses.filter(verified=True) if settings.HAS_EMAIL_URL else addresses).exists():
        raise RuleViolationError(
            "This invitation is for another e-mail address. Sign in with that address, or add it to your account."
        )
    add_member(invitation.team, user, accepts_terms=accepts_terms, contact=contact)
    invitation.expires_at = timezone.now()
    invitation.save()
    return invitation.team


def _save_profile(team: Team, name: str, profile: dict[str, str]) -> None:
    old_name, team.name = team.name, " ".join(name.split())
    for field in PROFILE_FIELDS:
        setattr(team, field, profile.get(field, getattr(team, field)))
    team.clean_fields(exclude=["task"])
    if team.name != old_name:
        set_name_key(team)
    try:
        team.save()
    except IntegrityError:
        raise create_duplicate_name_error(team) from None
