"""An organiser's decisions about a team: approval, disqualification, members, extra runs and extensions."""

from datetime import datetime

from django.db import transaction

from blindrun.access.permissions import is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.models import (
    DeadlineExtension,
    Phase,
    QuotaEntry,
    Team,
    User,
)
from blindrun.models.runs import ACTIVE_STATES
from blindrun.services.moderation.decisions import clean_reason, record_decision
from blindrun.services.runs import lifecycle
from blindrun.services.teams.admission import update_upload_deadlines
from blindrun.services.teams.membership import lock_team
from blindrun.services.teams.quota import list_quota_tracks
from blindrun_tasks.core.formatting import quote_value

MAX_GRANTED_RUNS = 10_000


@transaction.atomic
def approve_team(user: User, team: Team) -> None:
    """Approve `team` and start its waiting runs, which keep their submission times. Approving again does nothing."""
    require_permission(user, is_organiser, team.task)
    if not lock_team(team.pk).approved:
        record_decision(user, team, f"Approved the team {team}.", approved=True)
        lifecycle.dispatch_approved_runs(team)


@transaction.atomic
def disqualify_team(user: User, team: Team, *, reason: str) -> None:
    """Disqualify `team`, or reject its registration. The active runs of an unapproved team are cancelled."""
    require_permission(user, is_organiser, team.task)
    decision = f"{'Disqualified' if team.approved else 'Rejected'} the team {team}: {clean_reason(reason)}"
    record_decision(user, team, decision, disqualification=clean_reason(reason))
    if not team.approved:
        while run := team.runs.filter(state__in=ACTIVE_STATES, by_organiser=False).last():
            lifecycle.cancel_run(run)


@transaction.atomic
def reinstate_team(user: User, team: Team) -> None:
    """Lift the disqualification of `team`. A rejected team is approved."""
    require_permission(user, is_organiser, team.task)
    if lock_team(team.pk).approved:
        record_decision(user, team, f"Reinstated the team {team}.", disqualification="")
    else:
        Team.objects.filter(pk=team.pk).update(disqualification="")
        approve_team(user, team)


@transaction.atomic
def remove_member(user: User, team: Team, member: User) -> None:
    require_permission(user, is_organiser, team.task)
    record_decision(user, team, f"Removed {member.email} from the team {team}.")
    if not team.memberships.filter(user=member).delete()[0]:
        raise RuleViolationError("That user is not a member of this team.")


@transaction.atomic
def grant_runs(user: User, team: Team, phase: Phase, *, count: int, track: str = "") -> None:
    """Add `count` runs to the quota of `team` in `phase`.

    If each track has its own quota, they are added to that of `track`, or by default to each.
    """
    require_permission(user, is_organiser, team.task)
    if not 0 < count <= MAX_GRANTED_RUNS:
        raise RuleViolationError(f"The number of runs must be between 1 and {MAX_GRANTED_RUNS:,}; got {count}.")
    _require_same_task(phase, team)
    quota_tracks = list_quota_tracks(phase)
    if track and track not in quota_tracks:
        raise RuleViolationError(f"The phase “{phase}” has no separate quota for the track {quote_value(track)}.")
    scope = f" on the track “{track}”" if track else " on each track" * (len(quota_tracks) > 1)
    lock_team(team.pk)
    record_decision(user, team, f"Increased the quota of the team {team} in “{phase}” by {count}{scope}.")
    QuotaEntry.objects.create(team=team, phase=phase, kind=QuotaEntry.Kind.GRANT, amount=count, track=track)


@transaction.atomic
def extend_deadline(user: User, team: Team, phase: Phase, *, closes_at: datetime | None, admits_late: bool) -> None:
    """Set the deadline of `team` in `phase` to `closes_at`, or to that of the phase if it is None.

    Submissions up to the deadline are ranked. With `admits_late`, later ones are accepted and listed unranked.
    """
    require_permission(user, is_organiser, team.task)
    if closes_at and (phase.closes_at is None or closes_at <= phase.closes_at):
        raise RuleViolationError("An extension must end after the deadline of the phase.")
    if closes_at and (phase.published or phase.split.retired):
        raise RuleViolationError(
            f"The phase “{phase}” is published or its split is retired, so its deadline cannot be extended."
        )
    deadline_clause = f"an extension until {phase.format_time(closes_at)}" if closes_at else "the regular deadline"
    late_clause = ", and may submit late, unranked" if admits_late else ""
    _require_same_task(phase, team)
    record_decision(user, team, f"In “{phase}”, the team {team} has {deadline_clause}{late_clause}.")
    fields = {"closes_at": closes_at, "admits_late": admits_late}
    DeadlineExtension.objects.update_or_create(team=team, phase=phase, defaults=fields)
    update_upload_deadlines(team, phase)


def _require_same_task(phase: Phase, team: Team) -> None:
    if phase.task_id != team.task_id:
        raise RuleViolationError("That phase belongs to another task.")
