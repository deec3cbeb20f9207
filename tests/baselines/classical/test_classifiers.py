import numpy as np
import pytest
from scipy.sparse import csr_array, csr_matrix
from sklearn.svm import SVC

from blindrun_baselines.classical import classifiers
from blindrun_baselines.classical.classifiers import Logistic, Svm, fit_sparse_logistic, search_hyperparameters

POINTS = np.random.default_rng(0).uniform(-1, 1, (200, 2))
SEARCH_OPTIONS = {"fold_count": 3, "max_rows": 150, "balanced": True, "seed": 0}


@pytest.mark.parametrize("max_kernel_rows", [10, 1000])
@pytest.mark.parametrize("to_matrix", [np.asarray, csr_matrix])
def test_svm_margins_match_scikit_learn(monkeypatch, max_kernel_rows, to_matrix):
    monkeypatch.setattr(classifiers, "MAX_KERNEL_ROWS", max_kernel_rows)
    monkeypatch.setattr(classifiers, "KERNEL_BATCH_ROWS", 64)
    targets = (np.hypot(*POINTS.T) < 0.6).astype(int)
    scores = Svm(c=4, balanced=True).fit(to_matrix(POINTS), targets).predict_proba(to_matrix(POINTS))
    reference = SVC(C=4, gamma=1 / POINTS.var(axis=0).sum(), class_weight="balanced").fit(POINTS, targets)
    assert np.log(scores[:, 1] / scores[:, 0]) == pytest.approx(reference.decision_function(POINTS), abs=0.01)


def test_grid_search_selects_narrow_kernel_only_if_needed():
    stripes, groups = (np.sin(POINTS[:, 0] * 6) > 0).astype(int), np.arange(len(POINTS))
    assert search_hyperparameters(Svm, POINTS, stripes, groups, **SEARCH_OPTIONS)["gamma"] >= 1
    assert search_hyperparameters(Svm, POINTS + 9 * stripes[:, None], stripes, groups, **SEARCH_OPTIONS) == {
        "c": 1,
        "gamma": 0.25,
    }


def test_grid_search_reduces_regularisation_for_weak_signal():
    targets = (POINTS[:, 0] > 0).astype(int)
    features = np.column_stack([POINTS[:, 1] + 0.05 * POINTS[:, 0], POINTS[:, 1]])
    assert search_hyperparameters(Logistic, features, targets, np.arange(len(POINTS)), **SEARCH_OPTIONS) == {"c": 100}


def test_sparse_logistic_penalises_intercept():
    """At the minimum, the gradient of c * loss + (|weights|² + intercept²) / 2 is zero."""
    rng = np.random.default_rng(0)
    features, targets, row_weights = rng.uniform(size=(40, 3)), np.arange(40) % 5 == 0, rng.uniform(size=40)
    classifier = fit_sparse_logistic(csr_array(features), targets, c=2, sample_weight=row_weights)
    residuals, model = row_weights * (targets - classifier.predict_proba(features)[:, 1]), classifier.estimators_[0]
    assert model.coef_[0] == pytest.approx(2 * residuals @ features, abs=1e-3)
    assert model.intercept_[0] == pytest.approx(2 * residuals.sum(), abs=1e-3)
