"""What a published phase shows: the most detailed plan whose information content fits a fixed allowance."""

from dataclasses import dataclass, replace
from enum import Enum
from itertools import product
from math import log2

from blindrun.access.precision import EXACT_DECIMALS, P_VALUE_BANDS, P_VALUE_STEPS, Grid, get_grid
from blindrun.models import Phase
from blindrun_tasks.spec import TaskSpec, TrackSpec

ALLOWANCE_BITS = 8 * 45  # for each final run of a team, over all tracks
MIN_TESTED_ROWS = 10
MISSING_STATES = 2  # a metric can be absent or undefined


class MetricDetail(Enum):
    ALL_INTERVALS = "every metric, with its interval"
    ALL_VALUES = "every metric, and the interval of the ranking metric"
    RANKING_ONLY = "the ranking metric, with its interval"


class PairDetail(Enum):
    ALL_METRICS = "for every metric, the p-value and the interval of the difference"
    P_VALUE = "for the ranking metric, the p-value and the interval of the difference"
    P_VALUE_BAND = "for the ranking metric, whether p is at most 0.001, 0.01 or 0.05"
    VERDICT = "for the ranking metric, whether the difference is significant"


@dataclass(frozen=True)
class PublicationPlan:
    metrics: MetricDetail
    pairs: PairDetail
    row_count: int  # final runs on the largest leaderboard
    tested_row_count: int  # two runs have a paired test if both are among this many top rows


def get_publication_plan(phase: Phase) -> PublicationPlan:
    """Return the plan for the sizes recorded at publication, or for the current sizes in an organiser's preview."""
    sizes = phase.publication if phase.published else phase.measure_leaderboards()
    return choose_plan(phase.task.spec, phase.quota, row_count=sizes["row_count"], item_count=sizes["item_count"])


def choose_plan(spec: TaskSpec, run_count: int, *, row_count: int, item_count: int) -> PublicationPlan:
    """Return the most detailed plan within ALLOWANCE_BITS, or the least detailed one if none fits."""
    for metrics, pairs in product(MetricDetail, PairDetail):
        plan = PublicationPlan(metrics, pairs, row_count, tested_row_count=0)
        spare_bits = ALLOWANCE_BITS - count_plan_bits(spec, plan, run_count, item_count)
        pair_bits = _count_pair_bits(spec, pairs)
        max_tested_rows = 1 + int(spare_bits // pair_bits) if pair_bits else row_count
        required_rows = min(row_count, MIN_TESTED_ROWS) if pairs is PairDetail.VERDICT else row_count
        if spare_bits >= 0:
            plan = replace(plan, tested_row_count=min(row_count, max_tested_rows))
            if max_tested_rows >= required_rows:
                break
    return plan


def count_plan_bits(spec: TaskSpec, plan: PublicationPlan, run_count: int, item_count: int) -> float:
    """Return an upper bound on the bits that `plan` shows of one final run on each track, out of `run_count` runs."""
    # Which run is final, if any; its exact rank, which can be shared; and the length of the prefix with a tie mark.
    rank_bits = log2(run_count + 1) + log2(2 * plan.row_count + 1) + log2(plan.row_count + 2)
    track_bits = sum(rank_bits + _count_metric_bits(spec, track, plan.metrics, item_count) for track in spec.tracks)
    return track_bits + max(plan.tested_row_count - 1, 0) * _count_pair_bits(spec, plan.pairs)


def count_value_bits(grid: Grid) -> float:
    return log2(grid.count_values(EXACT_DECIMALS) + MISSING_STATES)


def count_interval_bits(grid: Grid) -> float:
    return log2(grid.count_published_intervals())


def _count_metric_bits(spec: TaskSpec, track: TrackSpec, detail: MetricDetail, item_count: int) -> float:
    metrics = track.metrics[:1] if detail is MetricDetail.RANKING_ONLY else track.metrics
    grids = {name: get_grid(spec, track, name) for name in metrics}
    # With two classes and a fixed truth, the confusion metrics are all functions of the true and false positive counts.
    is_binary = len(track.labels) == 2 and track.kind_declaration.target.is_class
    joint_metrics = [name for name in metrics if is_binary and track.get_metric(name).is_confusion_metric]
    joint_bits = min(sum(count_value_bits(grids[name]) for name in joint_metrics), 2 * log2(item_count / 2 + 1))
    value_bits = sum(count_value_bits(grids[name]) for name in metrics if name not in joint_metrics)
    interval_metrics = metrics if detail is MetricDetail.ALL_INTERVALS else metrics[:1]
    return joint_bits + value_bits + sum(count_interval_bits(grids[name]) for name in interval_metrics)


def _count_pair_bits(spec: TaskSpec, detail: PairDetail) -> float:
    """Return the bits of one comparison on every track. Each count has one more state, for an undefined test."""
    if not spec.has_statistics:
        return 0
    outcome_counts = {PairDetail.VERDICT: 2, PairDetail.P_VALUE_BAND: len(P_VALUE_BANDS)}
    return sum(
        log2(outcome_counts.get(detail, P_VALUE_STEPS * get_grid(spec, track, name).count_margins()) + 1)
        for track in spec.tracks
        for name in (track.metrics if detail is PairDetail.ALL_METRICS else track.metrics[:1])
    )
