"""The disclosed ranking scores of the hidden runs in a list, and which of a team's runs count."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Exists, OuterRef

from blindrun.access.permissions import is_organiser
from blindrun.access.visibility import Audience, Disclosure, ScoreFilter, get_phase_disclosure, get_run_disclosure
from blindrun.core.formatting import format_score
from blindrun.core.schemas.results import RankingScore
from blindrun.models import LeaderboardEntry, RunState, Score, Task, Team, User


class TrackValue(NamedTuple):
    """A run's formatted value of the ranking metric of one track."""

    track: str
    metric: str
    value: str


@dataclass
class RunSummary:
    """`is_ranked` is set only in a phase that shows scores. In any other, `is_last_valid` follows from the statuses."""

    values: list[TrackValue] = field(default_factory=list)
    is_ranked: bool = False
    is_last_valid: bool = False


def load_run_summaries(team: Team, run_ids: Iterable[int]) -> dict[int, RunSummary]:
    """Return a summary for each of `run_ids` that is a finished hidden run of `team`, in a constant query count."""
    last_valid_ids = _find_last_valid_run_ids(team)
    summaries: dict[int, RunSummary] = {}
    for score, is_final in _load_scores(team.task, run_ids, run__team=team):
        summary = summaries.setdefault(score.run_id, RunSummary())
        # Before release, whether a score is listed would reveal whether it is defined.
        if get_phase_disclosure(score.run.phase) is Disclosure.HIDDEN:
            summary.is_last_valid = score.run_id in last_valid_ids
        else:
            summary.is_ranked |= is_final
        if visible := _filter_score(score, Audience.TEAM, is_final=is_final):
            text = format_score(visible.value, visible.decimals)
            summary.values.append(TrackValue(score.track.title, visible.metric, text))
    return summaries


def load_ranking_scores(user: User, task: Task, run_ids: Iterable[int]) -> dict[int, list[RankingScore]]:
    """Return the scores of `run_ids` that `user` sees as a team member or an organiser, in a constant query count."""
    own_team_id = user.memberships.filter(task=task).values_list("team", flat=True).first()
    conditions = {} if is_organiser(user, task) else {"run__team": own_team_id}
    scores_by_run: dict[int, list[RankingScore]] = {}
    for score, is_final in _load_scores(task, run_ids, **conditions):
        audience = Audience.TEAM if score.run.team_id == own_team_id else Audience.ORGANISER
        if visible := _filter_score(score, audience, is_final=is_final):
            scores_by_run.setdefault(score.run_id, []).append(visible)
    return scores_by_run


def _load_scores(task: Task, run_ids: Iterable[int], **conditions: object) -> Iterator[tuple[Score, bool]]:
    """Yield each current score of the finished hidden runs in `run_ids` that meets `conditions`, and if it is final."""
    phases = {phase.pk: phase for phase in task.phases.select_related("split")}
    scores = Score.objects.filter(
        run__in=list(run_ids), run__hidden=True, run__state=RunState.FINISHED, is_current=True, **conditions
    ).annotate(is_final=Exists(LeaderboardEntry.objects.filter(score=OuterRef("pk"), late=False)))
    for score in scores.select_related("run", "track").defer("metrics").order_by("track"):
        score.run.phase = phases[score.run.phase_id]
        yield score, score.is_final


def _filter_score(score: Score, audience: Audience, *, is_final: bool) -> RankingScore | None:
    """Return the ranking metric of `score` as `audience` sees it, or None if it is hidden."""
    disclosure = get_run_disclosure(score.run, audience, is_final=is_final)
    if disclosure is Disclosure.HIDDEN:
        return None
    score_filter, metric = ScoreFilter(score.run.phase, score.track, disclosure), score.track.metrics[0]
    return RankingScore(
        track=score.track.name,
        metric=metric,
        value=score_filter.round_value(metric, score.value, score.item_count),
        decimals=score_filter.get_decimals(score.item_count),
    )


def _find_last_valid_run_ids(team: Team) -> set[int]:
    """Return the last finished on-time run of `team` for each phase and submitted track that has no selected one."""
    runs = team.runs.filter(
        hidden=True,
        state=RunState.FINISHED,
        submission__late=False,
        submission__disqualification=None,
        submission__archived=False,
    )
    rows = list(
        runs.order_by("submission__entered_at", "id").values_list(
            "id", "phase", "submission__track", "submission__final_selection"
        )
    )
    selected_keys = {(phase_id, track) for _, phase_id, track, selection_id in rows if selection_id}
    last_ids = {(phase_id, track): run_id for run_id, phase_id, track, _ in rows}
    return {run_id for key, run_id in last_ids.items() if key not in selected_keys}
