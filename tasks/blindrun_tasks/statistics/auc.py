"""The area under the ROC curve, through DeLong's placements.

An item's placement is the fraction of the other class that it is correctly ranked against, and either class's mean
placement is the AUC. Reweighting the placements resamples the AUC to first order, with no sort per replicate.
"""

import numpy as np

from blindrun_tasks.statistics.intervals import EstimateArrays, compute_bootstrap_interval, compute_ratio
from blindrun_tasks.statistics.resampling import Resampling
from blindrun_tasks.statistics.slicing import Slicing


class Ranking:
    """A run's scores, sorted once for all slicings."""

    def __init__(self, scores: np.ndarray, label: np.ndarray, positive: int) -> None:
        self.scores, self.label, self.positive = scores, label, positive
        self.order = np.argsort(scores)
        self._sorted, self._is_positive = scores[self.order], (label == positive)[self.order]

    def compute_roc_auc(self, slicing: Slicing) -> tuple[EstimateArrays, np.ndarray]:
        """Return the AUC estimate for each slice of `slicing`, and the replicates as slices x replicates."""
        wins = self._split_by_positive(slicing.count_items(self.label, self.count_wins(slicing.slice_indices)))
        support = self._split_by_positive(slicing.support)
        value, replicates = resample_auc(
            wins, support, self._split_by_positive(slicing.support_replicates), slicing.resampling
        )
        return compute_bootstrap_interval(value, replicates, np.count_nonzero(support, axis=2).min(axis=0)), replicates

    def _split_by_positive(self, by_class: np.ndarray) -> np.ndarray:
        """Reduce `by_class`, as slices x classes x n, to the positive class and the rest, as 2 x slices x n."""
        positives = by_class[:, self.positive]
        return np.stack([positives, by_class.sum(axis=1) - positives])

    def count_wins(self, slice_indices: np.ndarray) -> np.ndarray:
        """Return for each item how many of the other class in its slice it is correctly ranked against.

        Ties count half.
        """
        order, scores, is_positive = self.order, self._sorted, self._is_positive
        if slice_indices.any():
            by_slice = np.argsort(slice_indices.astype(np.int16)[order], kind="stable")
            order, scores, is_positive = order[by_slice], scores[by_slice], is_positive[by_slice]
        wins, start = np.empty(len(order)), 0
        for end in np.cumsum(np.bincount(slice_indices)).tolist():
            if end > start:
                wins[order[start:end]] = _count_sorted_wins(scores[start:end], is_positive[start:end])
            start = end
        return wins


def resample_auc(
    wins: np.ndarray, support: np.ndarray, support_replicates: np.ndarray, resampling: Resampling
) -> tuple[np.ndarray, np.ndarray]:
    """Return AUC values and replicates. `wins` and `support` are (positive, negative) x AUCs x buckets."""
    sizes = support.sum(axis=2)
    value = compute_ratio(wins[0].sum(axis=1), sizes[0] * sizes[1])
    placements = compute_ratio(resampling.compute_replicates(wins), support_replicates * sizes[::-1, :, None])
    return value, placements.sum(axis=0) - value[:, None]


def _count_sorted_wins(scores: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    edges = np.concatenate([[0], np.flatnonzero(scores[1:] != scores[:-1]) + 1, [len(scores)]])
    positives_before = np.concatenate([[0], np.cumsum(is_positive)])[edges]
    positives_below = (positives_before[:-1] + positives_before[1:]) / 2
    negatives_below = (edges[:-1] + edges[1:]) / 2 - positives_below
    tie_counts = np.diff(edges)
    return np.where(
        is_positive, negatives_below.repeat(tie_counts), (positives_before[-1] - positives_below).repeat(tie_counts)
    )
