"""Reporting a team's usage for pages and the API, and raising its limits."""

from django.db import transaction
from django.db.models import Sum

from blindrun.access.permissions import is_admin, is_organiser, require_permission
from blindrun.core.errors import RuleViolationError
from blindrun.core.schemas.teams import TeamUsageOut
from blindrun.models import Team, User
from blindrun.services.audit import write_audit_entry
from blindrun.services.teams.membership import lock_team
from blindrun.services.usage.storage import Kind, get_storage_limit
from blindrun.services.usage.worker_time import get_worker_time

MAX_EXTRA_STORAGE_MB = 100_000_000
MAX_EXTRA_WORKER_HOURS = 100_000


class TeamUsage(TeamUsageOut):
    def list_storage(self) -> list[tuple[str, int]]:
        """Return the label and the bytes of each kind of charge that the team has."""
        return [(Kind(kind).label, size) for kind, size in self.storage_by_kind.items()]


def get_usage(team: Team) -> TeamUsage:
    sizes = dict(team.storage_charges.values_list("kind").annotate(total=Sum("size")).order_by("kind"))
    worker_time = get_worker_time(team)
    return TeamUsage(
        storage_bytes=sum(sizes.values()),
        storage_limit_bytes=get_storage_limit(team),
        storage_by_kind=sizes,
        worker_time_s=round(worker_time.used_s),
        worker_time_limit_s=worker_time.limit_s,
    )


@transaction.atomic
def set_extra_limits(user: User, team: Team, *, extra_storage_mb: int, extra_worker_hours: int) -> None:
    """Set what `team` may use beyond the site's limits. `user` is an admin or an organiser of its task."""
    if not is_admin(user):
        require_permission(user, is_organiser, team.task)
    if not (0 <= extra_storage_mb <= MAX_EXTRA_STORAGE_MB and 0 <= extra_worker_hours <= MAX_EXTRA_WORKER_HOURS):
        raise RuleViolationError(
            f"`extra_storage_mb` must be 0 to {MAX_EXTRA_STORAGE_MB:,} and `extra_worker_hours` 0 to "
            f"{MAX_EXTRA_WORKER_HOURS:,}; got {extra_storage_mb} and {extra_worker_hours}."
        )
    lock_team(team.pk)
    Team.objects.filter(pk=team.pk).update(extra_storage_mb=extra_storage_mb, extra_worker_hours=extra_worker_hours)
    extras = f"{extra_storage_mb:,} MB of storage and {extra_worker_hours:,} h of worker time"
    write_audit_entry(user, team.task, f"Set the extra limits of the team {team} to {extras}.")
