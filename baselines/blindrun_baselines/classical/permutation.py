"""A permutation test of macro F1: whether predictions score higher than the same predictions in a random order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.classical.holdout import Indices


@dataclass(frozen=True)
class PermutationTest:
    items: int
    macro_f1: float
    p_value: float


def run_permutation_test(truth: Indices, predictions: Indices, *, permutations: int, seed: int) -> PermutationTest:
    """Test `predictions` against `truth`, whose items must be independent.

    The minimum p-value is 1 / (permutations + 1).
    """
    class_count = max(truth.max(), predictions.max()) + 1
    totals = np.bincount(truth, minlength=class_count) + np.bincount(
        predictions, minlength=class_count
    )  # invariant under permutation

    def compute_macro_f1(predicted: NDArray[np.intp]) -> float:
        true_positives = np.bincount(truth[truth == predicted], minlength=class_count)
        return float(np.mean(2 * true_positives[totals > 0] / totals[totals > 0]))

    rng, observed = np.random.default_rng(seed), compute_macro_f1(predictions)
    at_least_observed_count = sum(
        compute_macro_f1(rng.permutation(predictions)) >= observed - 1e-12 for _ in range(permutations)
    )
    return PermutationTest(len(truth), observed, (at_least_observed_count + 1) / (permutations + 1))
