"""The metrics of soft labels, which compare a predicted distribution over the labels with the annotators'."""

import math
from dataclasses import dataclass

import numpy as np

from blindrun_tasks.statistics.intervals import MetricResult, compute_ratio
from blindrun_tasks.statistics.means import compute_mean
from blindrun_tasks.statistics.multilabel import MultilabelSample, compute_mean_f1
from blindrun_tasks.statistics.slicing import Slicing

# The scorer of SemEval-2023 Task 11 (Learning with Disagreements) clips a probability, and then adds an offset.
CLIPPING_EPSILON = 1e-12
LOG_OFFSET = 1e-9


@dataclass(frozen=True)
class SoftSample:
    """True and predicted probabilities, as items x labels with rows that sum to 1, with one slicing."""

    slicing: Slicing
    truth: np.ndarray
    predicted: np.ndarray


def compute_cross_entropy(sample: SoftSample) -> MetricResult:
    """Return the mean cross-entropy in nats. The clipping limits an item's to about 20.7."""
    logarithms = np.clip(sample.predicted, CLIPPING_EPSILON, 1 - CLIPPING_EPSILON)
    logarithms += LOG_OFFSET
    np.log(logarithms, out=logarithms)
    losses = np.maximum(-np.einsum("ij,ij->i", sample.truth, logarithms), 0)
    return compute_mean(sample.slicing, losses, (0, math.inf))


def compute_manhattan(sample: SoftSample) -> MetricResult:
    """Return the mean over items of the summed absolute differences, from 0 to 2."""
    return compute_mean(sample.slicing, np.minimum(np.abs(sample.truth - sample.predicted).sum(axis=1), 2), (0, 2))


def compute_js_divergence(sample: SoftSample) -> MetricResult:
    """Return the mean Jensen-Shannon divergence in bits, from 0 to 1. It is the square of scipy's distance."""
    total = sample.truth + sample.predicted
    divergences = np.zeros(len(total))
    for probabilities in (sample.truth, sample.predicted):
        ratios = np.where(probabilities > 0, compute_ratio(2 * probabilities, total), 1)
        divergences += np.einsum("ij,ij->i", probabilities, np.log2(ratios)) / 2
    return compute_mean(sample.slicing, np.clip(divergences, 0, 1), (0, 1))


def compute_macro_f1(sample: SoftSample) -> MetricResult:
    """Return the macro F1 of the most probable labels, over those that occur. Of tied labels, the first counts."""
    label_indices = np.arange(sample.truth.shape[1])
    truth, predicted = (array.argmax(axis=1)[:, None] == label_indices for array in (sample.truth, sample.predicted))
    return compute_mean_f1(MultilabelSample(sample.slicing, truth, predicted), includes_absent_labels=False)
