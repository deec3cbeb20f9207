import numpy as np
import pytest
from scipy.stats import fisher_exact
from sklearn.metrics import confusion_matrix, f1_score

from blindrun_baselines.classical.permutation import run_permutation_test


def test_binary_p_value_matches_fisher_exact_test():
    truth, predictions = np.array([0] * 8 + [1] * 6), np.array([0] * 6 + [1] * 6 + [0] * 2)
    test = run_permutation_test(truth, predictions, permutations=2999, seed=0)
    assert test.macro_f1 == pytest.approx(f1_score(truth, predictions, average="macro"))
    assert test.p_value == pytest.approx(fisher_exact(confusion_matrix(truth, predictions), "greater").pvalue, abs=0.02)


def test_constant_prediction_has_p_value_one():
    assert run_permutation_test(np.array([0, 0, 0, 2]), np.zeros(4, int), permutations=9, seed=0).p_value == 1
