"""95% confidence intervals. Every array has one element per slice, and NaN means undefined."""

from typing import NamedTuple

import numpy as np

MIN_GROUPS = 20
Z = 1.959963984540054
_MIN_TAIL_UNITS = 5  # the fewest units that heavy tails can reduce a sample to


class EstimateArrays(NamedTuple):
    """Values with their 95% intervals, as arrays with one element for each slice."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


class MetricResult(NamedTuple):
    """A metric's estimates with their bootstrap replicates."""

    estimate: EstimateArrays
    replicates: np.ndarray  # slices x replicates

    def select_slices(self, mask: np.ndarray) -> MetricResult:
        """Return the estimates and replicates of the slices in `mask`."""
        return MetricResult(EstimateArrays(*(array[mask] for array in self.estimate)), self.replicates[mask])


def compute_ratio(numerator: np.ndarray, denominator: np.ndarray, default: float = np.nan) -> np.ndarray:
    """Return `numerator / denominator`, with `default` where `denominator` is not positive."""
    return np.divide(
        numerator,
        denominator,
        out=np.full(np.broadcast(numerator, denominator).shape, default, float),
        where=denominator > 0,
    )


def compute_wilson_interval(value: np.ndarray, sample_size: np.ndarray) -> EstimateArrays:
    """Return Wilson's score interval for the proportion `value` in a sample of `sample_size`."""
    shrinkage = compute_ratio(np.asarray(Z**2), sample_size)
    centre = (value + shrinkage / 2) / (1 + shrinkage)
    margin = np.sqrt(shrinkage * np.maximum(value * (1 - value), 0) + shrinkage**2 / 4) / (1 + shrinkage)
    return EstimateArrays(value, np.clip(centre - margin, 0, value), np.clip(centre + margin, value, 1))


def estimate_proportion(successes: np.ndarray, trials: np.ndarray) -> EstimateArrays:
    """Return Wilson's interval on the effective sample size, from `successes` and `trials` as slices x buckets.

    With one item per group, this is the ordinary Wilson interval.
    """
    total = trials.sum(axis=1)
    value = compute_ratio(successes.sum(axis=1), total)
    variance = compute_ratio(((successes - value[:, None] * trials) ** 2).sum(axis=1), total**2)
    # Where the sample variance is 0, assume the worst case: that a group's items are perfectly correlated.
    unit_count = compute_ratio(total**2, (trials**2).sum(axis=1))
    variance *= _compute_variance_inflation(np.count_nonzero(trials, axis=1))
    return compute_wilson_interval(
        value, np.clip(_compute_effective_size(value, variance, unit_count), unit_count, total)
    )


def compute_bootstrap_interval(value: np.ndarray, replicates: np.ndarray, unit_count: np.ndarray) -> EstimateArrays:
    """Return the percentile interval, widened to Wilson's on the effective sample size that `replicates` imply.

    Percentiles alone are too narrow on small slices, and have zero width for a system that makes no error.
    """
    low_percentile, high_percentile = compute_tail_percentiles(replicates)
    _, low, high = compute_variance_interval(value, replicates.var(axis=1), unit_count)
    low, high = np.minimum(low, low_percentile), np.maximum(high, high_percentile)
    return EstimateArrays(value, np.maximum(low, 0), np.minimum(high, 1))


def compute_auc_interval(value: np.ndarray, replicates: np.ndarray, unit_count: np.ndarray) -> EstimateArrays:
    """Return Wilson's interval for AUCs whose smaller class has `unit_count` groups, which may be as few as one.

    The Bayesian bootstrap of m groups has (m - 1) / (m + 1) of their mean's variance. The remaining fraction is taken
    from Birnbaum and Klose's upper bound on the variance of an AUC, value * (1 - value) / m.
    """
    variance = replicates.var(axis=1) + compute_ratio(2 * value * (1 - value), unit_count * (unit_count + 1))
    return compute_wilson_interval(value, _compute_effective_size(value, variance, unit_count))


def compute_influence_interval(
    value: np.ndarray,
    influence: np.ndarray,
    unit_count: np.ndarray,
    value_range: tuple[float, float],
    *,
    max_extension: float | None = None,
) -> EstimateArrays:
    """Return Student's interval, extended on the side to which the sampling distribution is skewed.

    `influence` is each bucket's contribution to the error of `value`, as slices x buckets. The extension is a score
    interval: it lets the variance grow with the true value at the rate that the third moment implies. Heavy tails
    reduce the degrees of freedom. A finite `value_range` also widens the result to Wilson's interval on the effective
    sample size, which has a width even if every item has the same value. `max_extension` limits the extension to
    that fraction of Student's margin.
    """
    squares = influence * influence
    variance = squares.sum(axis=1)
    slope = compute_ratio((squares * influence).sum(axis=1), variance, default=0)
    concentration = compute_ratio((squares * squares).sum(axis=1), variance**2, default=0)
    # Satterthwaite's degrees of freedom, 2 / (relative variance of `variance`), which are the units for normal data.
    effective_count = compute_ratio(np.asarray(2.0), concentration - 1 / np.maximum(unit_count, 1), default=np.inf)
    inflation = _compute_variance_inflation(np.minimum(unit_count, np.maximum(effective_count, _MIN_TAIL_UNITS)))
    margin, shift = Z * np.sqrt(variance * inflation), Z**2 * inflation * slope / 2
    score_margin = np.hypot(margin, shift)
    low, high = value + np.minimum(-margin, shift - score_margin), value + np.maximum(margin, shift + score_margin)
    if max_extension is not None:
        max_margin = (1 + max_extension) * margin
        low, high = np.maximum(low, value - max_margin), np.minimum(high, value + max_margin)
    minimum, maximum = value_range
    if np.isfinite(width := maximum - minimum) and width > 0:
        fraction = np.clip((value - minimum) / width, 0, 1)
        wilson = compute_variance_interval(fraction, variance / width**2, unit_count)
        low, high = np.minimum(low, minimum + width * wilson.low), np.maximum(high, minimum + width * wilson.high)
    return EstimateArrays(*(np.clip(array, minimum, maximum) for array in (value, low, high)))


def compute_variance_interval(value: np.ndarray, variance: np.ndarray, unit_count: np.ndarray) -> EstimateArrays:
    """Return Wilson's interval for `value` in [0, 1], whose `variance` was estimated from `unit_count` units."""
    inflated_variance = variance * _compute_variance_inflation(unit_count)
    return compute_wilson_interval(value, _compute_effective_size(value, inflated_variance, unit_count))


def estimate_f1(correct: np.ndarray, total: np.ndarray) -> EstimateArrays:
    """Return F1 from the true positives, `correct`, and the true plus predicted positives, `total`.

    Both are slices x buckets. F1 is 2J / (1 + J), and Jaccard's J is a proportion.
    """
    value = compute_ratio(2 * correct.sum(axis=1), total.sum(axis=1))
    _, low, high = (2 * bound / (1 + bound) for bound in estimate_proportion(correct, total - correct))
    return EstimateArrays(value, np.minimum(low, value), np.maximum(high, value))


def compute_tail_percentiles(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the 2.5th and 97.5th percentiles of `replicates` along the last axis."""
    ordered = np.sort(replicates)
    tail = ordered.shape[-1] // 40
    return ordered[..., tail - 1], ordered[..., -tail]


def _compute_variance_inflation(unit_count: np.ndarray) -> np.ndarray:
    """Return Korn and Graubard's factor for a variance estimated from `unit_count` units, with t to first order."""
    degrees_of_freedom = np.maximum(unit_count - 1, 1)
    return (1 + 1 / degrees_of_freedom) * (1 + (Z**2 + 1) / (4 * degrees_of_freedom)) ** 2


def _compute_effective_size(value: np.ndarray, variance: np.ndarray, default: np.ndarray) -> np.ndarray:
    """Return the sample size at which the proportion `value` has `variance`, or `default` if either is degenerate."""
    bernoulli_variance = value * (1 - value)
    return np.where((variance > 1e-20) & (bernoulli_variance > 0), compute_ratio(bernoulli_variance, variance), default)
