"""The worker time of smoke runs and training stages, which cost no quota, over a sliding window of 24 hours."""

from datetime import timedelta
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from blindrun.core.errors import RuleViolationError
from blindrun.models import Attempt, Team

WINDOW = timedelta(hours=24)
# An attempt counts for at most its time limit plus this, because an outage of the site also prolongs it.
MAX_OVERHEAD_S = 600
ACCOUNT_LIMIT_FACTOR = 2


class WorkerTime(NamedTuple):
    used_s: float
    reserved_s: float  # the remainder of the time limits of running attempts
    limit_s: float
    owner: str = "Your team"


def format_hours(duration_s: float) -> str:
    return f"{round(duration_s / 3600, 2):,.12g} h"


def get_worker_time(team: Team) -> WorkerTime:
    limit_s = (settings.MAX_TEAM_WORKER_HOURS + team.extra_worker_hours) * 3600
    return WorkerTime(*_sum_attempts(Q(run__team=team)), limit_s)


def check_worker_time(team: Team, *, user_id: int | None = None) -> None:
    """Raise RuleViolationError if `team` or the account `user_id` has used its worker time."""
    for usage in _get_limited_times(team, user_id):
        if usage.used_s >= usage.limit_s:
            raise RuleViolationError(
                f"{usage.owner} has used {format_hours(usage.used_s)} of worker time for smoke runs and training "
                f"stages in the last 24 hours, and the limit is {format_hours(usage.limit_s)}. Try again later, or "
                "ask the organisers to raise the limit."
            )


def has_worker_time(team: Team, *, user_id: int | None = None) -> bool:
    """Return whether another attempt may start if every running attempt uses its whole time limit."""
    return all(
        worker_time.used_s + worker_time.reserved_s < worker_time.limit_s
        for worker_time in _get_limited_times(team, user_id)
    )


def _get_limited_times(team: Team, user_id: int | None) -> list[WorkerTime]:
    """Return the usage of `team` and of the account `user_id`, for each that has a limit.

    Baseline teams have no limit. A team with a raised limit is exempt from the account limit.
    """
    if team.is_baseline:
        return []
    times = [get_worker_time(team)]
    if user_id and not team.extra_worker_hours:
        teams = Team.objects.filter(memberships__user=user_id, extra_worker_hours=0).exclude(pk=team.pk)
        if team_ids := list(teams.values_list("id", flat=True)):
            totals = _sum_attempts(Q(run__team__in=[team.pk, *team_ids], run__submission__submitted_by=user_id))
            times.append(
                WorkerTime(*totals, ACCOUNT_LIMIT_FACTOR * times[0].limit_s, "Across all its teams, your account")
            )
    return times


def _sum_attempts(condition: Q) -> tuple[float, float]:
    """Return the used and the reserved seconds of the attempts that match `condition`, whatever their outcome."""
    now = timezone.now()
    attempts = Attempt.objects.filter(condition, run__hidden=False, run__by_organiser=False)
    rows = attempts.filter(Q(ended_at=None) | Q(ended_at__gt=now - WINDOW)).values_list(
        "started_at", "ended_at", "run__resource_class__time_s", "run__task__spec_data__limits__time_s"
    )
    used_s = reserved_s = 0.0
    for started_at, ended_at, class_limit_s, task_limit_s in rows:
        limit_s = class_limit_s or task_limit_s
        elapsed_s = ((ended_at or now) - max(started_at, now - WINDOW)).total_seconds()
        used_s += min(elapsed_s, limit_s + MAX_OVERHEAD_S)
        if ended_at is None:
            reserved_s += max(0, limit_s - elapsed_s)
    return used_s, reserved_s
