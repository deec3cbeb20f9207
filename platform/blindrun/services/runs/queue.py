"""The run queue: fair scheduling of the next run among teams."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple

from django.db.models import F, Q, QuerySet

from blindrun.models import Run, RunState, Team

CLAIMABLE = Q(state=RunState.QUEUED, awaits_image=False, awaits_parent=False, awaits_approval=False)
# A team must not learn from the order of the queue when its confidential run's container exited.
IN_PROGRESS = Q(state=RunState.RUNNING) | Q(state=RunState.SCORING, timed_from__isnull=False, ended_at=None)


class QueueCandidate(NamedTuple):
    """The first waiting run of a team. `served_at` is when a run of that team last started."""

    run: int
    team: int
    resource_class: str
    queued_at: datetime
    served_at: datetime | None


def get_claimable_runs() -> QuerySet[Run]:
    return Run.objects.filter(CLAIMABLE)


def get_next_candidate(waiting_runs: QuerySet[Run]) -> QueueCandidate | None:
    """Return the next of `waiting_runs` to start: smoke runs first, then the run of the least-served team.

    A team's smoke runs overtake another team's hidden run only once, so that they cannot starve it.
    """
    running_counts = Counter(Run.objects.filter(IN_PROGRESS).order_by().values_list("team", flat=True))
    smoke, hidden = (_find_least_served(waiting_runs.filter(hidden=hidden), running_counts) for hidden in (False, True))
    if smoke and hidden and smoke.team != hidden.team and smoke.served_at:
        waiting_since = max(hidden.queued_at, hidden.served_at or hidden.queued_at)
        return hidden if smoke.served_at > waiting_since else smoke
    return smoke or hidden


def _find_least_served(waiting_runs: QuerySet[Run], running_counts: Counter[int]) -> QueueCandidate | None:
    """Return the first run of the team with the fewest `running_counts`. Ties go to the team served least recently."""
    teams = Team.objects.filter(pk__in=waiting_runs.order_by().values("team"))
    ordered_teams = teams.order_by(F("last_served_at").asc(nulls_first=True), "id").values_list("id", "last_served_at")
    for team_id, served_at in sorted(
        ordered_teams[: len(running_counts) + 1], key=lambda candidate: running_counts[candidate[0]]
    ):
        for run_id, resource_class, queued_at in waiting_runs.filter(team=team_id).values_list(
            "id", "resource_class", "queued_at"
        )[:1]:
            return QueueCandidate(run_id, team_id, resource_class, queued_at, served_at)
    return None
