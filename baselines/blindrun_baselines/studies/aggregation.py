"""Means over runs and slices, with 95% intervals for the sampling of test groups.

Scores on one test set share the scorer's resampling weights, so their replicates show how far their errors cancel. The
test sets of different draws overlap but have unrelated weights: averaging their replicates would count the same items
several times. Their bounds are averaged instead, which is valid for any overlap.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from blindrun_tasks.data.results import Interval
from blindrun_tasks.statistics.comparison import paired
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT

UNDEFINED = Interval(None, None, None)

type ItemArrays = Mapping[str, np.ndarray]


class Measure(NamedTuple):
    """One run's score for one metric and slice. `test_set` identifies the resampling weights."""

    interval: Interval
    replicates: np.ndarray | None
    group_count: int
    test_set: str
    # For a bias metric's permutation test: this run's arrays, and `permute_runs` bound to its truth and metric.
    item_arrays: ItemArrays = {}
    permute: Callable[[ItemArrays, ItemArrays], np.ndarray | None] | None = None


def compute_mean(measures: Sequence[Measure]) -> Interval:
    """Return the mean of `measures` with its 95% interval."""
    by_test_set = list(_group_by_test_set(measures).values())
    return _average_intervals(
        [_compute_test_set_mean(set_measures) for set_measures in by_test_set],
        [len(set_measures) for set_measures in by_test_set],
    )


def compute_difference(measures: Sequence[Measure], references: Sequence[Measure]) -> Interval:
    """Return the paired difference `measures - references` with its 95% interval.

    Both must cover the same test sets.
    """
    by_test_set, references_by_test_set, differences = _group_by_test_set(measures), _group_by_test_set(references), []
    for name, set_measures in by_test_set.items():
        a, b = _compute_test_set_mean(set_measures), _compute_test_set_mean(references_by_test_set[name])
        replicates = [_stack_replicates(side).mean(axis=0) for side in (set_measures, references_by_test_set[name])]
        group_count, permuted = (
            min(measure.group_count for measure in set_measures),
            _permute_mean_difference(set_measures, references_by_test_set[name]),
        )
        value, low, high, _ = paired(a.value, b.value, *replicates, groups=group_count, permuted=permuted)
        differences.append(Interval(value, None, None) if a.low is None else Interval(value, low, high))
    return _average_intervals(differences, [len(set_measures) for set_measures in by_test_set.values()])


def compute_pooled_deviation(values: Iterable[tuple[Hashable, float | None]]) -> float | None:
    """Return the standard deviation among the `values` with the same key, pooled over the keys."""
    groups = [np.array(group, float) for group in _group_by_key(values).values()]
    degrees_of_freedom = sum(len(group) - 1 for group in groups)
    sum_of_squares = sum(((group - group.mean()) ** 2).sum() for group in groups)
    return (
        float(np.sqrt(sum_of_squares / degrees_of_freedom))
        if degrees_of_freedom and np.isfinite(sum_of_squares)
        else None
    )


def _permute_mean_difference(measures: Sequence[Measure], references: Sequence[Measure]) -> np.ndarray | None:
    """Return the difference of the two sides' means under each permutation, or None if the metric has no such test."""
    if (permute := measures[0].permute) is None:
        return None
    pairs = islice(zip(cycle(measures), cycle(references), strict=False), math.lcm(len(measures), len(references)))
    samples = [sample for a, b in pairs if (sample := permute(a.item_arrays, b.item_arrays)) is not None]
    return np.mean(samples, axis=0) if samples else None


def _compute_test_set_mean(measures: Sequence[Measure]) -> Interval:
    """Return the mean with the average of the scorer's bounds, narrowed as much as averaging narrows the replicates."""
    value, low, high = _average_intervals([measure.interval for measure in measures], [1] * len(measures))
    if value is None or low is None or high is None:
        return Interval(value, None, None)
    replicates = _stack_replicates(measures)
    spreads = replicates.std(axis=1)
    # The interval is not narrowed if a measure has constant replicates, or none.
    narrowing_factor = float(replicates.mean(axis=0).std() / spreads.mean()) if (spreads > 1e-12).all() else 1.0
    return Interval(value, low + (1 - narrowing_factor) * (value - low), high - (1 - narrowing_factor) * (high - value))


def _average_intervals(intervals: Sequence[Interval], weights: Sequence[int]) -> Interval:
    """Return the weighted means of the values and of the bounds of `intervals`. Each is None if any of its terms is."""
    if not intervals:
        return UNDEFINED
    means = np.average(np.array(intervals, float), axis=0, weights=weights).tolist()
    return Interval(*(number if np.isfinite(number) else None for number in means))


def _stack_replicates(measures: Sequence[Measure]) -> np.ndarray:
    return np.stack(
        [np.full(REPLICATE_COUNT, np.nan) if measure.replicates is None else measure.replicates for measure in measures]
    )


def _group_by_test_set(measures: Sequence[Measure]) -> dict[Hashable, list[Measure]]:
    return _group_by_key((measure.test_set, measure) for measure in measures)


def _group_by_key[T](pairs: Iterable[tuple[Hashable, T]]) -> dict[Hashable, list[T]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups
