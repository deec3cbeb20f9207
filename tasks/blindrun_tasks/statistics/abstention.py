"""PAN's authorship verification metrics, for two classes where a system may abstain.

They depend on the scores alone: above 0.5 is the positive class, below it the other, and exactly 0.5 an abstention.
"""

from dataclasses import dataclass

import numpy as np

from blindrun_tasks.statistics.intervals import MetricResult, compute_ratio, estimate_proportion
from blindrun_tasks.statistics.means import compute_mean, resample_mean
from blindrun_tasks.statistics.rare_labels import correct_replicates
from blindrun_tasks.statistics.slicing import Slicing

ABSTENTION_SCORE = 0.5


@dataclass(frozen=True)
class AbstentionSample:
    """Whether each item is positive, and its predicted probability of that, with one slicing."""

    slicing: Slicing
    is_positive: np.ndarray
    scores: np.ndarray


def compute_c_at_1(sample: AbstentionSample) -> MetricResult:
    """Return c@1: accuracy, where each abstention earns the fraction of all items that are answered correctly."""
    slicing, abstains = sample.slicing, sample.scores == ABSTENTION_SCORE
    is_correct = ~abstains & ((sample.scores > ABSTENTION_SCORE) == sample.is_positive)
    correct, abstained, sizes = slicing.sum_items(is_correct), slicing.sum_items(abstains), slicing.support.sum(axis=1)
    item_counts = slicing.item_counts[:, None]
    accuracy, rate = (compute_ratio(sums.sum(axis=1, keepdims=True), item_counts) for sums in (correct, abstained))
    # Each bucket's share of c@1 to first order, which makes it a proportion with the right variance.
    estimate = estimate_proportion((1 + rate) * correct + accuracy * (abstained - rate * sizes), sizes)
    return MetricResult(estimate, resample_mean(slicing, correct) * (1 + resample_mean(slicing, abstained)))


def compute_f05u(sample: AbstentionSample) -> MetricResult:
    """Return F0.5u: the positive class's F0.5, where every abstention is a false negative.

    It is undefined where no item is positive, predicted positive or an abstention.
    """
    slicing, is_flagged = sample.slicing, sample.scores > ABSTENTION_SCORE
    is_missed = (sample.scores == ABSTENTION_SCORE) | (sample.is_positive & ~is_flagged)
    correct = is_flagged & sample.is_positive
    total = correct + 0.2 * is_missed + 0.8 * (is_flagged & ~sample.is_positive)
    sums = np.stack([slicing.sum_items(counts) for counts in (correct, total, sample.is_positive)])
    estimate = estimate_proportion(sums[0], sums[1])
    numerators, denominators, supports = slicing.resampling.compute_replicates(sums)
    replicates = correct_replicates(estimate.value[:, None], compute_ratio(numerators, denominators), sums[2], supports)
    return MetricResult(estimate, replicates)


def compute_brier(sample: AbstentionSample) -> MetricResult:
    """Return 1 minus the Brier loss, as PAN does, so that higher is better."""
    return compute_mean(sample.slicing, 1 - (sample.scores - sample.is_positive) ** 2, (0, 1))
