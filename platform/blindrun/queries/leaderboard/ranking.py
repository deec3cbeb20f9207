"""Ranking and sorting of scores. The caller rounds values to the precision at which the viewer may know the order."""

import operator
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from blindrun_tasks.declarations.metrics import SUBGROUP_METRIC_NAMES
from blindrun_tasks.spec import TaskSpec
from blindrun_tasks.statistics.comparison import compute_shared_ranks


@dataclass(slots=True)
class RankedScore:
    """The fields of a leaderboard row that ranking and sorting need."""

    score_id: int
    team_id: int
    late: bool
    value: float | None
    edition: str = ""  # set for a system of an earlier edition, which is listed by its value and has no rank
    rank: int | None = None
    tied: bool | None = None


def get_direction(spec: TaskSpec, metric: str) -> str:
    """Return which values of `metric` are better: "higher", "lower" or "nearer to 0"."""
    for declaration in (*spec.known_metrics, *spec.kind_declaration.subgroup_metrics):
        if declaration.name == metric:
            return "nearer to 0" if declaration.is_signed else "higher" if declaration.higher_is_better else "lower"
    return "higher"


def get_sort_key(direction: str) -> Callable[[float], float]:
    """Return a sort key that orders the best value first.

    `direction` is "higher" or "lower"; any other sorts by absolute value.
    """
    sort_keys: dict[str, Callable[[float], float]] = {"higher": operator.neg, "lower": float}
    return sort_keys.get(direction, abs)


def order_metrics(track_metrics: list[str], present: Container[str]) -> list[str]:
    """Return the metric names in `present`, in the order of `track_metrics` and then of the subgroup metrics.

    PostgreSQL does not preserve the order of a JSON object's keys.
    """
    return [name for name in dict.fromkeys([*track_metrics, *SUBGROUP_METRIC_NAMES]) if name in present]


def rank_scores(scores: list[RankedScore], direction: str) -> list[RankedScore]:
    """Set each rank in `scores`, and return them best first, then those without a value, then late ones.

    The sort is stable. `direction` is a result of `get_direction`.
    """
    sort_key = get_sort_key(direction)
    keyed_scores = [
        (score, sort_key(float(score.value))) for score in scores if score.value is not None and not score.late
    ]
    for score in scores:
        score.rank = None
    competing = [(score, key) for score, key in keyed_scores if not score.edition]
    for (score, _), rank in zip(competing, compute_shared_ranks([key for _, key in competing]), strict=True):
        score.rank = rank
    keyed_scores.sort(key=lambda pair: (pair[1], bool(pair[0].edition)))
    unkeyed_scores = [score for score in scores if score.value is None or score.late]
    return [score for score, _ in keyed_scores] + sorted(unkeyed_scores, key=lambda score: score.late)


def get_best_score_ids(ranking: list[RankedScore]) -> set[int]:
    """Return the ID of each team's best score in `ranking`, and separately that of its best late score."""
    return set({(score.team_id, score.late): score.score_id for score in reversed(ranking)}.values())


def sort_scores(scores: list[RankedScore], keys: dict[int, Any], *, descending: bool) -> list[RankedScore]:
    """Return `scores` sorted by `keys`, which maps score IDs to sort keys.

    In either direction, scores without a key follow the others, and late ones come last.
    """
    keyed = [score for score in scores if keys.get(score.score_id) is not None]
    keyed.sort(key=lambda score: keys[score.score_id], reverse=descending)
    keyless = [score for score in scores if keys.get(score.score_id) is None]
    return sorted(keyed + keyless, key=lambda score: score.late)
