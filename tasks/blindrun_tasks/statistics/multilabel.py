"""The metrics of multi-label classification."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blindrun_tasks.statistics.confusion import ClassCounts
from blindrun_tasks.statistics.intervals import (
    EstimateArrays,
    MetricResult,
    compute_bootstrap_interval,
    compute_ratio,
    compute_variance_interval,
    estimate_f1,
)
from blindrun_tasks.statistics.means import compute_mean, compute_proportion
from blindrun_tasks.statistics.rare_labels import RARE_GROUP_COUNT, correct_replicates, count_effective_groups
from blindrun_tasks.statistics.slicing import Slicing

_BLOCK_CELLS = 256  # slices x labels at a time, which bounds the memory


@dataclass(frozen=True)
class MultilabelSample:
    """True and predicted labels, as boolean arrays of items x labels, with one slicing."""

    slicing: Slicing
    truth: np.ndarray
    predicted: np.ndarray


def compute_macro_f1(sample: MultilabelSample) -> MetricResult:
    """Return the mean F1 of all labels. One that occurs in neither the truth nor the predictions counts as 0."""
    return compute_mean_f1(sample, includes_absent_labels=True)


def compute_micro_f1(sample: MultilabelSample) -> MetricResult:
    """Return the F1 of all item-label pairs, which is undefined where no label is true or predicted."""
    correct = (sample.truth & sample.predicted).sum(axis=1)
    return compute_pooled_f1(sample.slicing, correct, sample.predicted.sum(axis=1), sample.truth.sum(axis=1))


def compute_jaccard(sample: MultilabelSample) -> MetricResult:
    """Return the mean over items of the label sets' intersection over their union, which is 1 if both are empty."""
    intersection, union = (sample.truth & sample.predicted).sum(axis=1), (sample.truth | sample.predicted).sum(axis=1)
    return compute_mean(sample.slicing, compute_ratio(intersection, union, default=1), (0, 1))


def compute_exact_match(sample: MultilabelSample) -> MetricResult:
    """Return the fraction of items whose predicted label set equals the true one."""
    return compute_proportion(sample.slicing, (sample.truth == sample.predicted).all(axis=1))


def compute_pooled_f1(
    slicing: Slicing, correct: np.ndarray, predicted: np.ndarray, support: np.ndarray
) -> MetricResult:
    """Return micro F1 from each item's counts of true positives, predicted positives and positives."""
    sums = np.stack([slicing.sum_items(counts) for counts in (correct, predicted, support)])
    estimate, resampled = (
        estimate_f1(sums[0], sums[1] + sums[2]),
        ClassCounts(*slicing.resampling.compute_replicates(sums)),
    )
    return MetricResult(estimate, correct_replicates(estimate.value[:, None], resampled.f1, sums[2], resampled.support))


def compute_mean_f1(sample: MultilabelSample, *, includes_absent_labels: bool) -> MetricResult:
    """Return the mean F1 of the labels, with corrections for rare ones.

    Reweighting cannot vary the F1 of a label whose few items are all right or all wrong. The interval therefore also
    covers that of Jeffreys' prior, and the replicates get the variance that the paired test would otherwise lack.
    """
    slicing = sample.slicing
    blocks = (_sum_label_terms(slicing, counts, includes_absent_labels) for counts in _count_labels(sample))
    totals = next(blocks)
    for block in blocks:
        totals = [total + term for total, term in zip(totals, block, strict=True)]
    label_count, *sums, extra_variance = totals
    value, smoothed_value, replicates, corrected, count_change = (compute_ratio(term, label_count) for term in sums)
    variance = replicates.var(axis=1) + compute_ratio(extra_variance, label_count**2)[:, 0]
    estimates = [
        compute_bootstrap_interval(value[:, 0], replicates, slicing.group_counts),
        *(compute_variance_interval(mean[:, 0], variance, slicing.group_counts) for mean in (value, smoothed_value)),
    ]
    _, lows, highs = np.stack(estimates, axis=1)
    return MetricResult(
        EstimateArrays(value[:, 0], lows.min(axis=0), highs.max(axis=0)), corrected - value * count_change
    )


def _count_labels(sample: MultilabelSample) -> Iterator[np.ndarray]:
    """Yield the true positives, predictions and support of each block of labels, as 3 x slices x labels x buckets."""
    block_size = max(_BLOCK_CELLS // len(sample.slicing.names), 1)
    for start in range(0, sample.truth.shape[1], block_size):
        truth, predicted = (array[:, start : start + block_size].T.copy() for array in (sample.truth, sample.predicted))
        yield np.stack(
            [
                np.stack([sample.slicing.sum_items(mask) for mask in masks], axis=1)
                for masks in (truth & predicted, predicted, truth)
            ]
        )


def _sum_label_terms(slicing: Slicing, counts: np.ndarray, includes_absent_labels: bool) -> list[np.ndarray]:
    """Return the terms of `compute_mean_f1` summed over the labels of `counts`, each as slices x (1 or replicates)."""
    totals = ClassCounts(*counts.sum(axis=3, keepdims=True))
    replicates = ClassCounts(*slicing.resampling.compute_replicates(counts))
    is_included = totals.is_present | includes_absent_labels

    union = counts[1] + counts[2] - counts[0]
    union_groups = count_effective_groups(union)
    jaccard = (totals.f1 / (2 - totals.f1) * union_groups + 0.5) / (union_groups + 1)
    smoothed_variance = 4 * jaccard * (1 - jaccard) / ((1 + jaccard) ** 4 * (union_groups + 2))
    extra_variance = np.maximum(smoothed_variance - replicates.f1.var(axis=2, keepdims=True), 0)
    extra_variance /= 1 + union_groups / RARE_GROUP_COUNT

    corrected = correct_replicates(totals.f1, replicates.f1, counts[2], replicates.support)
    # A label that is only predicted enters the mean through its few false positives, so its count is resampled too.
    is_optional = (totals.support == 0) & (not includes_absent_labels)
    count_change = (compute_ratio(replicates.predicted, totals.predicted, default=1) - 1) * is_optional
    terms = 1, totals.f1, 2 * jaccard / (1 + jaccard), replicates.f1, corrected, count_change, extra_variance
    return [(term * is_included).sum(axis=1) for term in terms]
