"""The metrics that are functions of the confusion matrix: accuracy, precision, recall and F1."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blindrun_tasks.statistics.intervals import (
    MetricResult,
    compute_bootstrap_interval,
    compute_ratio,
    estimate_f1,
    estimate_proportion,
)
from blindrun_tasks.statistics.slicing import Slicing


@dataclass(frozen=True)
class ClassCounts:
    """Item counts as slices x classes x n arrays, where n counts buckets or replicates."""

    correct: np.ndarray
    predicted: np.ndarray
    support: np.ndarray

    @cached_property
    def f1(self) -> np.ndarray:
        return compute_ratio(2 * self.correct, self.predicted + self.support, default=0)

    @cached_property
    def is_present(self) -> np.ndarray:
        """Whether the class occurs in the predictions or in the truth."""
        return self.predicted + self.support > 0


@dataclass(frozen=True)
class ConfusionSample:
    """True and predicted class indices with one slicing. It caches the counts that the metrics share."""

    slicing: Slicing
    label: np.ndarray
    predicted: np.ndarray
    positive: int | None  # the index of the positive class

    @cached_property
    def bucket_counts(self) -> ClassCounts:
        correct = self.slicing.count_items(self.label, self.predicted == self.label)
        return ClassCounts(correct, self.slicing.count_items(self.predicted), self.slicing.support)

    @cached_property
    def total_counts(self) -> ClassCounts:
        counts = self.bucket_counts
        arrays = counts.correct, counts.predicted, counts.support
        return ClassCounts(*(array.sum(axis=2, keepdims=True) for array in arrays))

    @cached_property
    def replicate_counts(self) -> ClassCounts:
        counts = self.bucket_counts
        correct, predicted = self.slicing.resampling.compute_replicates(np.stack([counts.correct, counts.predicted]))
        return ClassCounts(correct, predicted, self.slicing.support_replicates)

    def evaluate_formula(self, formula: Callable[[ClassCounts], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Return the value of `formula` on each slice, and its replicates as slices x replicates."""
        return formula(self.total_counts)[:, 0], formula(self.replicate_counts)


def compute_accuracy(sample: ConfusionSample) -> MetricResult:
    counts, replicates = sample.bucket_counts, sample.replicate_counts
    estimate = estimate_proportion(counts.correct.sum(axis=1), counts.support.sum(axis=1))
    return MetricResult(estimate, replicates.correct.sum(axis=1) / replicates.support.sum(axis=1))


def compute_macro_f1(sample: ConfusionSample) -> MetricResult:
    """Return the mean F1 of the classes that occur in the predictions or in the truth."""
    values, replicates = sample.evaluate_formula(lambda counts: counts.f1.sum(axis=1) / counts.is_present.sum(axis=1))
    return MetricResult(compute_bootstrap_interval(values, replicates, sample.slicing.group_counts), replicates)


def compute_weighted_f1(sample: ConfusionSample) -> MetricResult:
    """Return the mean F1 of the classes, weighted by their support."""
    values, replicates = sample.evaluate_formula(
        lambda counts: (counts.f1 * counts.support).sum(axis=1) / counts.support.sum(axis=1)
    )
    return MetricResult(compute_bootstrap_interval(values, replicates, sample.slicing.group_counts), replicates)


def compute_f1(sample: ConfusionSample) -> MetricResult:
    """Return the F1 of the positive class, which is undefined where that class does not occur."""
    positive = sample.positive
    _, replicates = sample.evaluate_formula(
        lambda counts: np.where(counts.is_present[:, positive], counts.f1[:, positive], np.nan)
    )
    counts = sample.bucket_counts
    total = counts.predicted[:, positive] + counts.support[:, positive]
    return MetricResult(estimate_f1(counts.correct[:, positive], total), replicates)


def compute_precision(sample: ConfusionSample) -> MetricResult:
    """Return the precision of the positive class. It is 0 where only the truth has that class."""
    positive = sample.positive

    def compute_values(counts: ClassCounts) -> np.ndarray:
        precision = compute_ratio(counts.correct[:, positive], counts.predicted[:, positive], default=0)
        return np.where(counts.is_present[:, positive], precision, np.nan)

    values, replicates = sample.evaluate_formula(compute_values)
    estimate = estimate_proportion(
        sample.bucket_counts.correct[:, positive], sample.bucket_counts.predicted[:, positive]
    )
    return MetricResult(estimate._replace(value=values), replicates)


def compute_recall(sample: ConfusionSample) -> MetricResult:
    """Return the recall of the positive class."""
    counts, replicates, positive = sample.bucket_counts, sample.replicate_counts, sample.positive
    estimate = estimate_proportion(counts.correct[:, positive], counts.support[:, positive])
    return MetricResult(estimate, compute_ratio(replicates.correct[:, positive], replicates.support[:, positive]))


def compute_mean_accuracy(sample: ConfusionSample) -> MetricResult:
    """Return the unweighted mean of the accuracies on the slices of `sample`."""
    estimate, replicates = compute_accuracy(sample)
    slicing, mean_replicates = sample.slicing, replicates.mean(axis=0, keepdims=True)
    if len(slicing.names) > 1:
        # Every slice weighs the same, so a small one makes the mean as uncertain as a smaller sample would.
        unit_count = len(slicing.names) ** 2 / (1 / slicing.group_counts).sum(keepdims=True)
        estimate = compute_bootstrap_interval(estimate.value.mean(keepdims=True), mean_replicates, unit_count)
    return MetricResult(estimate, mean_replicates)


def compute_confusion_matrix(label: np.ndarray, predicted: np.ndarray, class_count: int) -> list[list[int]]:
    """Return the confusion matrix, with a row for each true class and a column for each predicted one."""
    return (
        np.bincount(label * class_count + predicted, minlength=class_count**2)
        .reshape(class_count, class_count)
        .tolist()
    )
