"""Corrections for F-scores that rest on few positive groups, where reweighting understates the variance."""

import numpy as np

from blindrun_tasks.statistics.intervals import compute_ratio

RARE_GROUP_COUNT = 10  # the number of groups at which a correction adds half of its variance
_CORRECTION_WEIGHT = 0.7  # chosen by simulation: 1 makes the paired test conservative, and 0 doubles its level


def correct_replicates(
    value: np.ndarray, replicates: np.ndarray, support: np.ndarray, support_replicates: np.ndarray
) -> np.ndarray:
    """Return the `replicates` of the F-score `value` with the variance that a paired test needs.

    `support` counts each bucket's positives. The last axis has 1 element in `value`, and the replicates or buckets in
    the others.

    Under the null hypothesis, two runs on m positive groups differ with the variance around 0, not that around the
    observed difference d. The shortfall is d² / m. Scaling the score by the resampled support, which all runs share,
    restores most of it.
    """
    group_count = count_effective_groups(support)
    support_change = compute_ratio(support_replicates, support.sum(axis=-1, keepdims=True), default=1) - 1
    return replicates + value * support_change * _CORRECTION_WEIGHT / np.sqrt(1 + group_count / RARE_GROUP_COUNT)


def count_effective_groups(counts: np.ndarray) -> np.ndarray:
    """Return Kish's effective number of buckets among `counts`, keeping the last axis."""
    return compute_ratio(counts.sum(axis=-1, keepdims=True) ** 2, (counts**2).sum(axis=-1, keepdims=True), default=0)
