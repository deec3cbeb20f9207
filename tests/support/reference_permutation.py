"""A reference paired permutation test for every metric. It shares no code with the scorer, whose power it measures."""

import numpy as np
from scipy.stats import rankdata

PERMUTATION_COUNT = 199


def compute_p_values(sample, scores_a, scores_b, metrics, rng):
    """Return the two-sided p-value of each of `metrics`, from swapping ranks and predicted labels by group."""
    swapped = (rng.random((1 + PERMUTATION_COUNT, sample.group.max() + 1)) < 0.5)[:, sample.group]
    swapped[0] = False  # the observed assignment
    differences = compute_differences(sample, scores_a, scores_b, swapped)
    return {metric: np.mean(np.abs(differences[metric]) >= abs(differences[metric][0]) - 1e-9) for metric in metrics}


def compute_differences(sample, scores_a, scores_b, swapped):
    """Return each metric's difference A - B for each row of `swapped`, which is permutations x items."""
    a, b = (
        _compute_metrics(
            sample,
            np.where(swapped, rankdata(other_scores), rankdata(scores)),
            np.where(swapped, other_scores > 0, scores > 0),
        )
        for scores, other_scores in ((scores_a, scores_b), (scores_b, scores_a))
    )
    return {metric: a[metric] - b[metric] for metric in a}


def _compute_metrics(sample, ranks, flagged):
    positive = sample.label == 1
    if sample.subgroups:
        return _compute_bias_metrics(positive, np.array(list(sample.subgroups.iter_masks())), ranks, flagged)
    correct, positive_count, negative_count = flagged == positive, positive.sum(), (~positive).sum()
    true_positives, true_negatives, errors = (
        mask.sum(axis=1) for mask in (correct & positive, correct & ~positive, ~correct)
    )
    f1, negative_f1 = (2 * count / (2 * count + errors) for count in (true_positives, true_negatives))
    rank_sum = rankdata(ranks, axis=1)[:, positive].sum(axis=1)
    return {
        "accuracy": correct.mean(axis=1),
        "mean_accuracy": np.mean(
            [correct[:, sample.languages.slice_indices == index].mean(axis=1) for index in (0, 1)], 0
        ),
        "precision": true_positives / np.maximum(flagged.sum(axis=1), 1),
        "recall": true_positives / positive_count,
        "f1": f1,
        "macro_f1": (f1 + negative_f1) / 2,
        "weighted_f1": np.average([f1, negative_f1], axis=0, weights=[positive_count, negative_count]),
        "roc_auc": (rank_sum / positive_count - (positive_count + 1) / 2) / negative_count,
    }


def _compute_bias_metrics(positive, masks, ranks, flagged):
    ranks = ranks.astype(np.float32)
    signs = np.sign(ranks[:, positive, None] - ranks[:, None, ~positive])  # permutations x positives x negatives
    all_items = np.ones((1, len(positive)), bool)
    power_means = []
    for positives, negatives in ((all_items, all_items), (masks, masks), (~masks, masks), (masks, ~masks)):
        rows, columns = positives[:, positive].T, negatives[:, ~positive].T
        pair_counts = rows.sum(axis=0) * columns.sum(axis=0)
        sign_sums = ((signs @ columns.astype(np.float32)) * rows).sum(axis=1, dtype=float)
        aucs = (1 + sign_sums[:, pair_counts > 0] / pair_counts[pair_counts > 0]) / 2
        power_means.append(np.mean(np.maximum(aucs, 1e-30) ** -5, axis=1) ** -0.2)
    gaps = [flagged[:, mask].mean(axis=1) - flagged[:, ~mask].mean(axis=1) for mask in masks if mask.any()]
    return {"bias_auc": np.mean(power_means, axis=0), "bias_parity": np.abs(gaps).mean(axis=0)}
