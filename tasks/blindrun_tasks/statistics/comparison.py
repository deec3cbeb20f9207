"""Paired tests between runs that share a split's weights.

The paired bootstrap needs only values and replicates. Where permuted differences are given too, a difference must pass
both tests: the permutation test is exact for exchangeable runs however small the sample, and the bootstrap is valid for
runs that are equally good in different ways.
"""

import math
import sys
from collections.abc import Callable, Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from blindrun_tasks.statistics.intervals import MIN_GROUPS
from blindrun_tasks.statistics.resampling import REPLICATE_COUNT

SIGNIFICANCE_LEVEL = 0.05
_TOLERANCE = 1e-12
_BLOCK_SIZE = 128  # runs at a time, which keeps the arrays in the CPU cache
_MAX_MAGNITUDE = 2.0**1000  # the sum of larger replicates could overflow
_MAX_FLOAT32_MAGNITUDE = 1e15  # the same for the sum of their squares in single precision
# Outliers dominate a run if its standard error is this many times the better runs', and its replicates are this skewed.
_MAX_SPREAD_RATIO = 3
_MAX_SKEWNESS = 0.5


class Difference(NamedTuple):
    """A paired difference with its 95% interval and p-value. None means undefined."""

    value: float | None
    low: float | None
    high: float | None
    p_value: float | None


def compute_shared_ranks(values: list[float]) -> list[int]:
    """Return the competition ranks of `values`, the lowest first. Equal values share a rank: 1, 2, 2, 4."""
    ranks, rank, previous = [0] * len(values), 0, float("-inf")
    for position, index in enumerate(sorted(range(len(values)), key=values.__getitem__), start=1):
        if values[index] - previous > _TOLERANCE:
            rank, previous = position, values[index]
        ranks[index] = rank
    return ranks


def get_usable_replicates(arrays: Mapping[str, np.ndarray], metric: str, group_count: int) -> np.ndarray:
    """Return the replicates of `metric`, or NaNs if `arrays` has none or `group_count` is below MIN_GROUPS."""
    return arrays[metric] if metric in arrays and group_count >= MIN_GROUPS else np.full(REPLICATE_COUNT, np.nan)


def paired(
    a: float | None,
    b: float | None,
    replicates_a: np.ndarray,
    replicates_b: np.ndarray,
    *,
    groups: int | None = None,
    permuted: np.ndarray | None = None,
) -> Difference:
    """Return `a` minus `b`, with a 95% interval and a two-sided p-value. The interval excludes 0 exactly if p <= 0.05.

    `groups`, the split's number of groups, keeps the type I error at its nominal level on a small split. `permuted` is
    the result of `permutation.permute_difference`, which the bias metrics need for the same on small subgroups.
    """
    if a is None or b is None or not np.isfinite([a, b]).all():
        return Difference(None, None, None, None)
    if max(abs(a), abs(b)) > _MAX_MAGNITUDE:
        scale = 2.0**24
        *bounds, p_value = paired(a / scale, b / scale, replicates_a / scale, replicates_b / scale, groups=groups)
        limit = sys.float_info.max
        difference, low, high = (bound and max(min(bound * scale, limit), -limit) for bound in bounds)
        return Difference(difference, low, high, p_value)
    value = float(a - b)
    with np.errstate(invalid="ignore"):
        [centred_replicates], [testable] = _centre_replicates(
            np.subtract(replicates_a, replicates_b, dtype=float)[None]
        )
    if not testable:
        return Difference(value, None, None, None)
    centred_replicates = np.abs(centred_replicates)
    if (standard_error := _compute_rms(centred_replicates[None])[0]) > _TOLERANCE:
        centred_replicates = standard_error * _correct_small_sample(centred_replicates / standard_error, groups)
    null_samples = [centred_replicates] if permuted is None else [centred_replicates, np.abs(permuted)]
    margin = max(map(_compute_critical_value, null_samples)) + _TOLERANCE * bool(value)
    max_p_value = max(_compute_p_value(value, sample) for sample in null_samples)
    return Difference(value, value - margin, value + margin, max_p_value)


def tied_with_best(
    values: np.ndarray,
    replicates: np.ndarray,
    *,
    higher_is_better: bool,
    groups: int | None = None,
    permute: Callable[[int, int], np.ndarray | None] | None = None,
    is_jackknife: bool = False,
) -> np.ndarray:
    """Return the mask of the runs that are not significantly different from the best.

    The best is selected from the same data, so the test is simultaneous over all pairs. Every run that ranks above a
    tied one is tied too, unless outliers dominate that one's variance: a single wild prediction would otherwise tie the
    whole ranking. A run that is not tied also differs from the best by `paired`.

    A run with no finite value is never tied. One with no usable replicates always is, since nothing shows a difference,
    but it ties no other run unless it is the best. `groups` is as for `paired`, and `permute` returns its `permuted`
    for two runs' indices. With `is_jackknife`, the replicates are symmetric, so only their spread indicates outliers.
    """
    values = np.asarray(values, float) * (1 if higher_is_better else -1)
    scored = np.isfinite(values)
    values[~scored] = np.nan
    tied = np.zeros(len(values), bool)
    if not scored.any():
        return tied
    centred_replicates, testable = _centre_replicates(np.asarray(replicates, float))
    testable &= scored
    best = np.flatnonzero(values == values[scored].max())
    if not testable[best].all():
        return scored
    max_statistics = _compute_max_statistics(centred_replicates[testable])
    critical_value = _compute_critical_value(_correct_small_sample(max_statistics, groups))
    for winner in best:
        margin = critical_value * _compute_rms(centred_replicates - centred_replicates[winner]) + _TOLERANCE
        tied |= np.abs(values - values[winner]) <= margin
    tied &= testable
    cutoff = values[tied & ~_find_erratic_runs(values, centred_replicates, tied, is_jackknife=is_jackknife)].min()
    if permute is not None:
        pair_count = math.comb(np.count_nonzero(testable), 2)
        for index in sorted(np.flatnonzero(testable & (values < cutoff)).tolist(), key=values.__getitem__):
            difference = values[best[0]] - values[index]
            if not all(_is_significant(difference, permute(winner, index), pair_count) for winner in best.tolist()):
                cutoff = values[index]
                break
    return scored & (tied | ~testable | (values >= cutoff - _TOLERANCE))


def compute_sign_test(wins: int, losses: int) -> float:
    """Return the exact two-sided p-value for equally likely `wins` and `losses` (McNemar's test)."""
    trials, counts = wins + losses, np.arange(1, min(wins, losses) + 1)
    log_choose = np.cumsum(np.log(np.concatenate([[1], (trials + 1 - counts) / counts])))
    return min(1.0, 2 * float(np.exp(log_choose - trials * np.log(2)).sum()))


def _find_erratic_runs(
    values: np.ndarray, centred_replicates: np.ndarray, candidates: np.ndarray, *, is_jackknife: bool
) -> np.ndarray:
    """Return the `candidates` with skewed replicates, and a standard error far above that of the better runs."""
    spreads = _compute_rms(centred_replicates)
    is_erratic = candidates & (spreads > _MAX_SPREAD_RATIO * spreads[values == np.nanmax(values)].max())
    for index in np.flatnonzero(is_erratic):
        is_skewed = is_jackknife or abs(np.mean((centred_replicates[index] / spreads[index]) ** 3)) > _MAX_SKEWNESS
        median_spread = np.median(spreads[values > values[index]])
        is_erratic[index] = is_skewed and spreads[index] > _MAX_SPREAD_RATIO * median_spread
    return is_erratic


def _compute_p_value(difference: float, null_sample: np.ndarray) -> float:
    return (1 + int(np.count_nonzero(np.abs(null_sample) >= abs(difference) - _TOLERANCE))) / (1 + len(null_sample))


def _is_significant(difference: float, permuted: np.ndarray | None, pair_count: int) -> bool:
    """Apply the permutation test at Bonferroni's level for `pair_count` pairs.

    A level below the smallest possible p-value needs that p-value, and the normal approximation to reach the level.
    """
    if permuted is None:
        return True
    level, p_value = SIGNIFICANCE_LEVEL / pair_count, _compute_p_value(difference, permuted)
    if p_value > 1 / (1 + len(permuted)):
        return p_value <= level
    return p_value <= level or difference > NormalDist().inv_cdf(1 - level / 2) * _compute_rms(permuted[None])[0]


def _centre_replicates(replicates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row of `replicates` minus its mean, and a mask of the rows that are mostly finite.

    Non-finite values become 0, and the others are scaled to preserve the row's variance.
    """
    finite = np.isfinite(replicates)
    replicates = np.clip(replicates, -16 * _MAX_MAGNITUDE, 16 * _MAX_MAGNITUDE)
    counts = finite.sum(axis=1, keepdims=True)
    means = np.where(finite, replicates, 0).sum(axis=1, keepdims=True) / np.maximum(counts, 1)
    centred_replicates = np.where(finite, replicates - means, 0) * np.sqrt(finite.shape[1] / np.maximum(counts, 1))
    return centred_replicates, 2 * counts[:, 0] > finite.shape[1]


def _compute_max_statistics(centred_replicates: np.ndarray) -> np.ndarray:
    """Return for each replicate the largest standardised difference between any two runs."""
    if np.abs(centred_replicates).max(initial=0) < _MAX_FLOAT32_MAGNITUDE:
        centred_replicates = centred_replicates.astype(np.float32)
    maxima = np.zeros(centred_replicates.shape[1], centred_replicates.dtype)
    for index in range(len(centred_replicates)):
        for start in range(index + 1, len(centred_replicates), _BLOCK_SIZE):
            differences = centred_replicates[start : start + _BLOCK_SIZE] - centred_replicates[index]
            standard_errors = _compute_rms(differences)
            differences *= np.divide(
                1, standard_errors, out=np.zeros_like(standard_errors), where=standard_errors > _TOLERANCE
            )[:, None]
            np.maximum(maxima, np.abs(differences, out=differences).max(axis=0), out=maxima)
    return maxima


def _compute_rms(differences: np.ndarray) -> np.ndarray:
    """Return the root mean square of each row of `differences`."""
    with np.errstate(over="ignore"):
        rms = np.sqrt(np.einsum("ij,ij->i", differences, differences) / differences.shape[1])
    if (has_overflowed := np.isinf(rms)).any():
        rms[has_overflowed] = np.hypot.reduce(differences[has_overflowed], axis=1) / math.sqrt(differences.shape[1])
    return rms


def _correct_small_sample(statistics: np.ndarray, group_count: int | None) -> np.ndarray:
    """Return `statistics` inflated for a small `group_count`.

    The replicates' variance is that around the observed difference, which is smaller than that around 0.
    """
    return statistics if not group_count else statistics * (1 + (statistics**2 + 1) / (2 * group_count))


def _compute_critical_value(statistics: np.ndarray) -> float:
    """Return the critical value of the null sample `statistics` at SIGNIFICANCE_LEVEL."""
    return float(np.sort(statistics)[-max(int(SIGNIFICANCE_LEVEL * (len(statistics) + 1)), 1)])
