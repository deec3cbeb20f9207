"""Builds a `Leaderboard` from `LeaderboardEntry` rows, in a constant number of queries."""

import math
from typing import Any

from pydantic_core import from_json

from blindrun.access.permissions import RequestUser, can_view_task, is_organiser
from blindrun.access.precision import get_scale
from blindrun.access.visibility import Disclosure, NameFilter, get_name_filter, get_phase_disclosure
from blindrun.core.errors import NotFoundError, RuleViolationError
from blindrun.core.schemas.results import Estimate
from blindrun.models import Phase, Run, RunState, Score, ScoreDetail, TieSet, Track
from blindrun.queries.leaderboard.ranking import (
    RankedScore,
    get_best_score_ids,
    get_sort_key,
    order_metrics,
    rank_scores,
    sort_scores,
)
from blindrun.queries.leaderboard.table import Leaderboard, cast_to_text, select_detail_text, select_details
from blindrun.services.runs.ties import compute_fingerprint
from blindrun_tasks.core.formatting import format_examples
from blindrun_tasks.data.score_json import MetricsJson
from blindrun_tasks.declarations.metrics import SUBGROUP_METRIC_NAMES

VIEWS = ("teams", "finals")
NON_METRIC_COLUMNS = ("team", "runtime", "memory")


def load_leaderboard(
    user: RequestUser,
    phase: Phase,
    track: Track,
    *,
    view: str = "teams",
    slice: str = "",
    sort: str = "",
    as_public: bool = False,
    ignore_unavailable_sort: bool = False,
) -> Leaderboard:
    """Return the leaderboard of `track` in `phase`, as `user` may see it.

    `view` is one of VIEWS, and `slice` names a slice to rank on. `sort` is a metric, which then determines the ranks,
    or one of NON_METRIC_COLUMNS; a leading minus reverses the order. With `as_public`, an organiser gets what the
    public sees, or for a hidden phase what publication would show. With `ignore_unavailable_sort`, a `sort` that
    only another slice has selects the default order.
    """
    is_organiser_view = is_organiser(user, phase.task)
    if track.task_id != phase.task_id or not (is_organiser_view or can_view_task(user, phase.task)):
        raise NotFoundError
    if view not in VIEWS:
        raise RuleViolationError(f"Invalid value for `view`: expected teams or finals; got {format_examples([view])}.")
    disclosure = Disclosure.OPEN if is_organiser_view and not as_public else get_phase_disclosure(phase)
    if is_organiser_view and disclosure is Disclosure.HIDDEN:
        disclosure = Disclosure.PUBLISHED if phase.split.has_hidden_labels else Disclosure.OPEN
    shows_names = is_organiser_view and not (as_public and phase.shows_scores)
    leaderboard = Leaderboard(
        phase,
        track,
        disclosure,
        view,
        metric=track.metrics[0],
        metrics=track.metrics,
        is_organiser_view=is_organiser_view,
        name_filter=NameFilter(phase) if shows_names else get_name_filter(user, phase),
    )
    if disclosure is Disclosure.HIDDEN:
        return leaderboard
    leaderboard.metrics = leaderboard.score_filter.metric_names
    # Before the entries, so that a rescoring which ends in between does not leave a partial leaderboard unmarked.
    leaderboard.is_rescoring = _is_rescoring(phase)
    if not (finals := _load_final_scores(leaderboard)):
        return leaderboard
    listed = finals if view == "finals" else _select_best_scores(finals, leaderboard.get_direction(leaderboard.metric))
    # An evaluator's undefined score has no slices.
    sample_score_id = max(finals, key=lambda score: (not score.late, score.value is not None, score.score_id)).score_id
    _select_slice(leaderboard, slice, sample_score_id=sample_score_id)
    metric = sort.removeprefix("-")
    is_of_another_slice = metric in SUBGROUP_METRIC_NAMES or (bool(slice) and metric in track.metrics)
    if ignore_unavailable_sort and is_of_another_slice and metric not in leaderboard.metrics:
        sort = ""
    column, descending = _select_sort_column(leaderboard, sort)
    direction = leaderboard.get_direction(leaderboard.metric)
    if leaderboard.is_official:
        leaderboard.ranked_scores = rank_scores(listed, direction)
        if disclosure is Disclosure.LIVE:
            _mark_live_ties(leaderboard)
        else:
            _mark_ties(leaderboard, [score for score in finals if not score.edition])
    else:
        values = _load_slice_values(leaderboard, listed) if leaderboard.slice else _load_metric_values(leaderboard)
        for score in listed:
            score.value = values.get(score.score_id)
        leaderboard.ranked_scores = rank_scores(listed, direction)
    if column != leaderboard.metric or descending:
        leaderboard.ranked_scores = sort_scores(
            leaderboard.ranked_scores, _load_sort_keys(leaderboard, column), descending=descending
        )
    return leaderboard


def _is_rescoring(phase: Phase) -> bool:
    """Return whether a listed team has a run in `phase` that had ended and now awaits a new score.

    This changes only when an organiser acts or a run ends, which is on the timing grid. It must not depend on
    `Score` rows or on a run's first scoring, because both change between grid times.
    """
    if not phase.split.was_rescored:
        return False
    runs = Run.objects.filter(task=phase.task_id, state=RunState.SCORING, phase=phase, hidden=True)
    return runs.filter(
        ended_at__isnull=False, team__is_trial=False, team__approved=True, team__disqualification=""
    ).exists()


def _load_final_scores(leaderboard: Leaderboard) -> list[RankedScore]:
    """Return the unranked final scores in submission order, which is the only tie-breaker for equal values."""
    records = leaderboard.leaderboard_entries.order_by("submission").values_list(
        "score", "team", "late", "value", "item_count", "team__edition"
    )
    ranked_scores = []
    for score_id, team_id, late, value, item_count, edition in records:
        score_filter = leaderboard.get_filter(late=late)
        # Published ranks are exact, and the leak budget counts them. A live order follows the rounded values.
        is_live = score_filter.disclosure is Disclosure.LIVE
        ranked_value = score_filter.round_value(leaderboard.metric, value, item_count) if is_live else value
        ranked_scores.append(RankedScore(score_id, team_id, late, ranked_value, edition))
    return ranked_scores


def _select_best_scores(finals: list[RankedScore], direction: str) -> list[RankedScore]:
    """Return each team's best on-time and best late score of `finals`, in their order."""
    if len({score.team_id for score in finals}) == len(finals):
        return finals
    best_score_ids = get_best_score_ids(rank_scores(finals, direction))
    return [score for score in finals if score.score_id in best_score_ids]


def _select_slice(leaderboard: Leaderboard, name: str, *, sample_score_id: int) -> None:
    """Set the slices of `leaderboard` from the score `sample_score_id`, and select the slice `name` if given."""
    details = ScoreDetail.objects.filter(pk=sample_score_id).values_list(cast_to_text("data"), flat=True)
    detail = next(iter(details), None) if leaderboard.score_filter.shows_slices else None
    slices = leaderboard.score_filter.filter_slices(from_json(detail)) if detail else {}
    leaderboard.slices = list(slices)
    if not name:
        return
    if name not in leaderboard.slices:
        raise RuleViolationError(
            f"This leaderboard has no such slice. Available slices: {format_examples(leaderboard.slices) or 'none'}."
        )
    leaderboard.slice = name
    leaderboard.metrics = order_metrics(leaderboard.track.metrics, slices[name]) or leaderboard.metrics
    leaderboard.metric = leaderboard.metrics[0]


def _select_sort_column(leaderboard: Leaderboard, sort: str) -> tuple[str, bool]:
    """Validate `sort`, set it on `leaderboard`, and return its column and whether the order is reversed."""
    columns = [*leaderboard.metrics, *NON_METRIC_COLUMNS]
    descending = sort.startswith("-") and sort not in columns
    column = sort[descending:] or leaderboard.metric
    if column not in columns:
        raise RuleViolationError(
            f"Invalid value for `sort`: expected one of {format_examples(columns, 110)}; got "
            f"{format_examples([column])}."
        )
    leaderboard.sort = f"-{column}" if descending else column
    if column in leaderboard.metrics:
        leaderboard.metric = column
    return column, descending


def _load_metric_values(leaderboard: Leaderboard) -> dict[int, float | None]:
    """Return the disclosed value of `leaderboard.metric` for each score ID."""
    records = leaderboard.leaderboard_entries.values_list("score", "late", "item_count", cast_to_text("score__metrics"))
    values = {}
    for score_id, late, item_count, metrics_text in records:
        metrics: MetricsJson = from_json(metrics_text)
        score_filter = leaderboard.get_filter(late=late)
        if leaderboard.metric in score_filter.metric_names and leaderboard.metric in metrics:
            values[score_id] = score_filter.round_value(
                leaderboard.metric, metrics[leaderboard.metric]["value"], item_count
            )
    return values


def _load_slice_values(leaderboard: Leaderboard, scores: list[RankedScore]) -> dict[int, float | None]:
    """Return the disclosed value of `leaderboard.metric` on its slice, by the ID of each of `scores`."""
    entries, metric = leaderboard.leaderboard_entries, leaderboard.metric
    if metric == leaderboard.track.metrics[0]:
        path = select_detail_text("slice_values", metric, leaderboard.slice)
        texts = dict(select_details(entries).values_list("pk", path))
        if all(ordered_texts := [texts.get(score.score_id) for score in scores]):
            pairs = from_json(f"[{','.join(map(str, ordered_texts))}]")
            return {
                score.score_id: leaderboard.get_filter(late=score.late).filter_slice_value(value, group_count)
                for score, (value, group_count) in zip(scores, pairs, strict=True)
            }
    estimates = leaderboard.load_slice_estimates(entries, scores)
    return {score_id: row.metrics[metric].value for score_id, row in estimates.items() if metric in row.metrics}


def _load_sort_keys(leaderboard: Leaderboard, column: str) -> dict[int, Any]:
    """Return each score ID's sort key for `column`. An undisclosed column has none, so the order leaks nothing."""
    if column == leaderboard.metric:
        return {score.score_id: score.rank for score in leaderboard.ranked_scores}
    if column == "team":
        teams = leaderboard.leaderboard_entries.values_list(
            "score", "team", "team__name", "team__is_baseline", "team__edition"
        )
        return {
            score_id: leaderboard.name_filter.filter_name(team_id, name, is_baseline, edition).casefold()
            for score_id, team_id, name, is_baseline, edition in teams
        }
    if leaderboard.disclosure is not Disclosure.OPEN:
        return {}
    return dict(
        leaderboard.leaderboard_entries.values_list(
            "score", "runtime_s" if column == "runtime" else "peak_memory_bytes"
        )
    )


def _mark_live_ties(leaderboard: Leaderboard) -> None:
    """Mark the rows within the width of the first row's interval, using only the disclosed values.

    A paired test would be a new observation after each change of the leaderboard, and no setting bounds those.
    """
    ranked_scores = [score for score in leaderboard.ranked_scores if score.rank and score.value is not None]
    first = _load_estimate(leaderboard, ranked_scores[0].score_id) if ranked_scores else Estimate()
    for score in ranked_scores:
        if score.rank == 1:
            score.tied = True
    if first.value is None or first.low is None or first.high is None:
        return
    leaderboard.has_ties = True
    width, scale = 2 * max(first.value - first.low, first.high - first.value), get_scale(first.value)
    for score in ranked_scores:
        if score.rank != 1 and score.value is not None:
            score.tied = round((abs(score.value - first.value) - width) / scale, 9) <= 0


def _load_estimate(leaderboard: Leaderboard, score_id: int) -> Estimate:
    """Return the disclosed estimate of `leaderboard.metric` for the on-time score `score_id`, unless it is deleted."""
    for metrics, item_count in Score.objects.filter(pk=score_id).values_list("metrics", "item_count"):
        return leaderboard.score_filter.filter_metrics(metrics, item_count).get(leaderboard.metric) or Estimate()
    return Estimate()


def _mark_ties(leaderboard: Leaderboard, finals: list[RankedScore]) -> None:
    """Mark the rows that are tied with first place, if the stored `TieSet` was computed for `finals`."""
    current_fingerprint = compute_fingerprint(score.score_id for score in finals if not score.late)
    tie_sets = TieSet.objects.filter(phase=leaderboard.phase, track=leaderboard.track, fingerprint=current_fingerprint)
    stored_sets = list(tie_sets.values_list("scores", flat=True))
    score_ids, leaderboard.awaits_ties = next(iter(stored_sets), None), not stored_sets
    if score_ids and leaderboard.disclosure is Disclosure.PUBLISHED:
        score_ids = _list_tied_prefix(finals, set(score_ids), leaderboard.get_direction(leaderboard.metric))
    leaderboard.has_ties, tied_score_ids = score_ids is not None, set(score_ids or ())
    for score in leaderboard.ranked_scores:
        if score.rank == 1 or (score.rank and leaderboard.has_ties):
            score.tied = score.rank == 1 or score.score_id in tied_score_ids


def _list_tied_prefix(finals: list[RankedScore], tied_score_ids: set[int], direction: str) -> list[int]:
    """Return the IDs of the `finals` that rank above every untied one. The leak budget counts only their number."""
    sort_key = get_sort_key(direction)
    keys = {score.score_id: sort_key(score.value) for score in finals if score.value is not None and not score.late}
    cutoff = min((key for score_id, key in keys.items() if score_id not in tied_score_ids), default=math.inf)
    return [score_id for score_id, key in keys.items() if key < cutoff]
