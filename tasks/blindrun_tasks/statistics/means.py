"""Metrics that are the mean of a number for each item."""

import math
import sys

import numpy as np

from blindrun_tasks.statistics.intervals import (
    EstimateArrays,
    MetricResult,
    compute_influence_interval,
    compute_ratio,
    estimate_proportion,
)
from blindrun_tasks.statistics.slicing import Slicing


def compute_mean(
    slicing: Slicing, values: np.ndarray, value_range: tuple[float, float] = (-math.inf, math.inf)
) -> MetricResult:
    """Return the mean of the items' finite `values` in each slice. Every value must lie in `value_range`."""
    minimum, maximum = value_range
    if math.isfinite(minimum) and math.isfinite(maximum):
        scale = _round_to_power_of_two(np.array([max(-minimum, maximum)]))
        scaled_range = minimum / scale[0], maximum / scale[0]
        return rescale_result(_estimate_mean(slicing, values / scale, scaled_range), scale)
    scaled_values, scales = scale_by_slice(slicing, values)
    estimate, replicates = rescale_result(_estimate_mean(slicing, scaled_values, (-math.inf, math.inf)), scales)
    return MetricResult(EstimateArrays(*(np.clip(array, minimum, maximum) for array in estimate)), replicates)


def compute_proportion(slicing: Slicing, is_success: np.ndarray) -> MetricResult:
    """Return the fraction of each slice's items that are in the mask `is_success`."""
    successes = slicing.sum_items(is_success)
    return MetricResult(estimate_proportion(successes, slicing.support.sum(axis=1)), resample_mean(slicing, successes))


def resample_mean(slicing: Slicing, sums: np.ndarray) -> np.ndarray:
    """Return the replicates of the mean over items, from the `sums` of their values as slices x buckets."""
    return compute_ratio(slicing.resampling.compute_replicates(sums), slicing.support_replicates.sum(axis=1))


def scale_by_slice(slicing: Slicing, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` scaled into (-2, 2), so that their powers cannot overflow, and each slice's divisor."""
    scales = _round_to_power_of_two(slicing.find_maxima(np.abs(values, dtype=float)))
    return values / slicing.broadcast_to_items(scales), scales


def rescale_result(result: MetricResult, scales: np.ndarray) -> MetricResult:
    """Return `result` times each slice's element of `scales`. A product that overflows becomes the largest float."""

    def multiply(array: np.ndarray, factors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.clip(array * factors, -sys.float_info.max, sys.float_info.max)

    estimate = EstimateArrays(*(multiply(array, scales) for array in result.estimate))
    return MetricResult(estimate, multiply(result.replicates, scales[:, None]))


def _estimate_mean(slicing: Slicing, values: np.ndarray, value_range: tuple[float, float]) -> MetricResult:
    sums, sizes = slicing.sum_items(values), slicing.support.sum(axis=1)
    mean = compute_ratio(sums.sum(axis=1), slicing.item_counts)
    influence = compute_ratio(sums - mean[:, None] * sizes, slicing.item_counts[:, None])
    estimate = compute_influence_interval(mean, influence, np.count_nonzero(sizes, axis=1), value_range)
    return MetricResult(estimate, resample_mean(slicing, sums))


def _round_to_power_of_two(magnitudes: np.ndarray) -> np.ndarray:
    """Round `magnitudes` down to a power of two, by which division is exact. 0 gives 0.5."""
    return np.ldexp(1.0, np.frexp(magnitudes)[1] - 1)
