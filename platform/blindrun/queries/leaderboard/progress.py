"""The best score over time. Only organisers see other teams' runs that were never on the leaderboard."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import Exists, OuterRef, QuerySet

from blindrun.access.visibility import Disclosure, NameFilter, ScoreFilter
from blindrun.models import Run, RunState, Score
from blindrun.queries.leaderboard.ranking import get_sort_key
from blindrun.queries.leaderboard.table import Leaderboard


class ProgressPoint(NamedTuple):
    """One run's value of the ranking metric, at its submission time."""

    entered_at: datetime
    value: float
    decimals: int
    team: str
    run: int


class Progress(NamedTuple):
    """The series of the progress chart, each in submission order."""

    metric: str
    records: list[ProgressPoint]  # each is better than all earlier points
    finals: list[ProgressPoint]
    team_points: list[ProgressPoint]


def load_progress(leaderboard: Leaderboard, *, team_id: int | None = None, include_all_runs: bool = False) -> Progress:
    """Return the progress on `leaderboard`, with all valid runs of the team `team_id` as `team_points`.

    With `include_all_runs`, unlisted runs can set records too. The caller must allow that only for organisers.
    """
    metric = leaderboard.track.metrics[0]
    if leaderboard.disclosure is Disclosure.HIDDEN:
        return Progress(metric, [], [], [])
    finished_runs = Run.objects.filter(phase=leaderboard.phase, hidden=True, state=RunState.FINISHED)
    newer_runs = finished_runs.filter(submission=OuterRef("run__submission"), pk__gt=OuterRef("run"))
    valid_scores = Score.objects.filter(
        ~Exists(newer_runs),
        track=leaderboard.track,
        is_current=True,
        value__isnull=False,
        run__phase=leaderboard.phase,
        run__hidden=True,
        run__state=RunState.FINISHED,
        run__submission__disqualification=None,
        run__submission__archived=False,
    )
    entries = leaderboard.leaderboard_entries.filter(team__edition="")
    finals = list(
        _load_points(
            Score.objects.filter(leaderboard_entry__in=entries.filter(late=False)),
            leaderboard.score_filter,
            leaderboard.name_filter,
        )
    )
    competing_scores = valid_scores.filter(run__team__in=entries.values("team"), run__submission__late=False)
    sort_key = get_sort_key(leaderboard.get_direction(metric))
    records: list[ProgressPoint] = []
    points = finals
    if include_all_runs:
        points = list(_load_points(competing_scores, leaderboard.score_filter, leaderboard.name_filter))
    elif leaderboard.phase.released:
        replaced_scores = competing_scores.filter(run__was_listed=True, leaderboard_entry=None)
        replaced = _load_points(replaced_scores, leaderboard.non_final_filter, leaderboard.name_filter)
        points = sorted([*finals, *replaced], key=lambda point: (point.entered_at, point.run))
    for point in points:
        if not records or _is_improvement(point, records[-1], sort_key):
            records.append(point)
    team_points: list[ProgressPoint] = []
    if team_id and leaderboard.non_final_filter.disclosure is not Disclosure.HIDDEN:
        finals_by_run = {point.run: point for point in finals}
        non_final_points = _load_points(
            valid_scores.filter(run__team=team_id), leaderboard.non_final_filter, leaderboard.name_filter
        )
        team_points = [finals_by_run.get(point.run, point) for point in non_final_points]
    return Progress(metric, records, finals, team_points)


def _is_improvement(point: ProgressPoint, record: ProgressPoint, sort_key: Callable[[float], float]) -> bool:
    """Return whether `point` beats `record`. A live 0.84 does not beat a published 0.8356, which it may equal."""
    record_value = round(record.value, point.decimals) if point.decimals < record.decimals else record.value
    return sort_key(point.value) < sort_key(record_value)


def _load_points(
    scores: QuerySet[Score], score_filter: ScoreFilter, name_filter: NameFilter
) -> Iterable[ProgressPoint]:
    scores = scores.exclude(value=None).order_by("run__submission__entered_at", "run")
    fields = "run__submission__entered_at", "value", "item_count", "run"
    team_fields = "run__team", "run__team__name", "run__team__is_baseline", "run__team__edition"
    for entered_at, value, item_count, run, *team in scores.values_list(*fields, *team_fields).iterator():
        yield ProgressPoint(
            entered_at,
            score_filter.round_value(score_filter.track.metrics[0], value, item_count) or 0.0,
            score_filter.get_decimals(item_count),
            name_filter.filter_name(*team),
            run,
        )
