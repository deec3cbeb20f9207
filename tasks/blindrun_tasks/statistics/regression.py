"""The metrics of regression.

Except for `mae`, replicates are linear in the weights, like the AUC's: each bucket contributes its influence.
"""

import math
from dataclasses import dataclass

import numpy as np

from blindrun_tasks.statistics.intervals import (
    EstimateArrays,
    MetricResult,
    compute_influence_interval,
    compute_ratio,
    compute_wilson_interval,
)
from blindrun_tasks.statistics.means import compute_mean, rescale_result, scale_by_slice
from blindrun_tasks.statistics.slicing import Slicing

_MAX_CORRELATION = 1 - 1e-12  # keeps Fisher's z finite
# Each further outlier moves a correlation less than the last, unlike a mean, so a longer extension adds no coverage.
_MAX_EXTENSION = 0.25
_MIN_VARIANCE_FRACTION = 1e-12  # of a slice's variance; a smaller remainder is rounding error


@dataclass(frozen=True)
class RegressionSample:
    """Each item's true and predicted value, which may be any finite floats, with one slicing."""

    slicing: Slicing
    truth: np.ndarray
    predicted: np.ndarray


def compute_pearson(sample: RegressionSample) -> MetricResult:
    """Return Pearson's correlation, which is undefined where the truth or the predictions are constant.

    An influence is the mean of the derivative, which is too small for an outlier, and the jackknife's estimate.
    """
    slicing = sample.slicing
    (x, _), (y, _) = _standardise(slicing, sample.truth), _standardise(slicing, sample.predicted)
    sums = np.stack([slicing.support.sum(axis=1), *map(slicing.sum_items, (x, y, x * x, y * y, x * y))])
    totals = sums.sum(axis=2, keepdims=True)
    value = _correlate_sums(totals, default=np.nan)[:, 0]
    jackknife = _compute_jackknife_influence(_correlate_sums(totals - sums, default=0), sums[0])
    derivatives = sums[5] - value[:, None] * (sums[3] + sums[4]) / 2
    return _estimate_correlation(slicing, value, (jackknife + derivatives) / 2)


def compute_spearman(sample: RegressionSample) -> MetricResult:
    """Return Spearman's correlation, with average ranks for ties. It is undefined where Pearson's is.

    An item's influence is the derivative with respect to its weight, which also shifts the ranks of the other items.
    """
    slicing = sample.slicing
    x_levels, y_levels = _find_levels(slicing, sample.truth), _find_levels(slicing, sample.predicted)
    x, x_norm = _standardise(slicing, _sum_lower_levels(x_levels))
    y, y_norm = _standardise(slicing, _sum_lower_levels(y_levels))
    value = np.clip(slicing.sum_slices(x * y), -1, 1)
    item_value = slicing.broadcast_to_items(value)
    influence = x * y - item_value * (x * x + y * y) / 2
    for levels, residuals, norm in ((x_levels, y - item_value * x, x_norm), (y_levels, x - item_value * y, y_norm)):
        # The gradients sum to 0 in each slice, so their sum over the higher ranks is minus that over the lower ones.
        influence -= _sum_lower_levels(levels, compute_ratio(residuals, slicing.broadcast_to_items(norm), default=0))
    value = np.where((x_norm > 0) & (y_norm > 0), value, np.nan)
    return _estimate_correlation(slicing, value, slicing.sum_items(influence))


def compute_rmse(sample: RegressionSample) -> MetricResult:
    """Return the root mean squared error.

    Its interval is the root of the mean square's, extended to the jackknife's, which is higher if there are outliers.
    """
    slicing, (errors, scales) = sample.slicing, _scale_errors(sample)
    squares = 4 * errors * errors
    value, low, high = np.sqrt(compute_mean(slicing, squares, (0, math.inf)).estimate)
    sums = np.stack([slicing.sum_items(squares), slicing.support.sum(axis=1)])
    remaining_squares, remaining_sizes = sums.sum(axis=2, keepdims=True) - sums
    deleted_values = np.sqrt(compute_ratio(remaining_squares, remaining_sizes, default=0))
    influence = _compute_jackknife_influence(deleted_values, sums[1])
    jackknife = compute_influence_interval(value, influence, np.count_nonzero(sums[1], axis=1), (0, math.inf))
    estimate = EstimateArrays(value, low, np.maximum(high, jackknife.high))
    return rescale_result(
        MetricResult(estimate, value[:, None] + slicing.resampling.compute_replicates(influence)), scales
    )


def compute_mae(sample: RegressionSample) -> MetricResult:
    """Return the mean absolute error."""
    errors, scales = _scale_errors(sample)
    return rescale_result(compute_mean(sample.slicing, 2 * np.abs(errors), (0, math.inf)), scales)


def _compute_jackknife_influence(deleted_values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return each bucket's influence from the metric without it. `sizes` counts its items."""
    is_occupied = sizes > 0
    mean = compute_ratio((deleted_values * is_occupied).sum(axis=1), is_occupied.sum(axis=1))
    return (mean[:, None] - deleted_values) * is_occupied


def _scale_errors(sample: RegressionSample) -> tuple[np.ndarray, np.ndarray]:
    """Return half of each error, which cannot overflow, as `scale_by_slice` does."""
    return scale_by_slice(sample.slicing, sample.predicted / 2 - sample.truth / 2)


def _standardise(slicing: Slicing, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `values` with mean 0 and norm 1 in each slice, and each slice's norm after centring.

    A constant slice gives exactly 0 for both.
    """
    values, scales = scale_by_slice(slicing, values)
    values -= slicing.broadcast_to_items(slicing.find_maxima(values))  # exact for equal values, unlike the mean
    values -= slicing.broadcast_to_items(compute_ratio(slicing.sum_slices(values), slicing.item_counts))
    norms = np.sqrt(slicing.sum_slices(values * values))
    values *= slicing.broadcast_to_items(compute_ratio(np.asarray(1.0), norms, default=0))
    with np.errstate(over="ignore"):
        return values, norms * scales


def _correlate_sums(sums: np.ndarray, *, default: float) -> np.ndarray:
    """Return the correlation from the `sums` of 1, x, y, x², y² and xy, or `default` where x or y is constant."""
    count, x, y, xx, yy, xy = sums
    count = np.maximum(count, 1)
    x_variance, y_variance = xx - x * x / count, yy - y * y / count
    product = np.where(np.minimum(x_variance, y_variance) > _MIN_VARIANCE_FRACTION, x_variance * y_variance, 0)
    return np.clip(compute_ratio(xy - x * y / count, np.sqrt(product), default), -1, 1)


def _find_levels(slicing: Slicing, values: np.ndarray) -> np.ndarray:
    """Return each item's index among the sorted distinct pairs of slice and value."""
    levels = np.unique_inverse(values).inverse_indices
    if len(slicing.names) == 1:
        return levels
    return np.unique_inverse(slicing.slice_indices * len(values) + levels).inverse_indices


def _sum_lower_levels(levels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Return for each item the number, or total `weights`, of the items at lower `levels`. Its own counts half."""
    sums = np.bincount(levels, weights)
    return (np.cumsum(sums) - sums / 2)[levels]


def _estimate_correlation(slicing: Slicing, value: np.ndarray, influence: np.ndarray) -> MetricResult:
    """Return the correlation `value` with its interval through Fisher's z. `influence` is slices x buckets.

    A perfect correlation has no z, and gets Wilson's interval.
    """
    unit_count = np.count_nonzero(slicing.support.sum(axis=1), axis=1)
    is_perfect = np.abs(value) > _MAX_CORRELATION
    clipped = np.clip(value, -_MAX_CORRELATION, _MAX_CORRELATION)
    z_influence = influence / (1 - clipped**2)[:, None]
    z_estimate = compute_influence_interval(
        np.arctanh(clipped), z_influence, unit_count, (-math.inf, math.inf), max_extension=_MAX_EXTENSION
    )
    wilson = compute_wilson_interval((value + 1) / 2, unit_count)
    _, low, high = np.where(is_perfect, 2 * np.array(wilson) - 1, np.tanh(z_estimate))
    estimate = EstimateArrays(value, np.minimum(low, value), np.maximum(high, value))
    return MetricResult(estimate, value[:, None] + slicing.resampling.compute_replicates(influence))
