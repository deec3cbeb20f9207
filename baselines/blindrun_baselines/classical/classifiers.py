"""SVM and logistic regression classifiers, and the grid search for their hyperparameters. Imports scikit-learn."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import softmax
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances, rbf_kernel
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC
from sklearn.utils import gen_batches
from sklearn.utils.class_weight import compute_sample_weight

from blindrun_baselines.classical.features import Matrix, compute_total_variance
from blindrun_baselines.classical.holdout import Indices, Mask, create_fold_masks, create_holdout_mask

Floats = NDArray[np.floating]
Trial = tuple[dict[str, float], Mask, Indices]  # hyperparameters, validation mask, predictions for the validation rows

# The most regularised value comes first, and wins a tie. Gammas and logistic costs are relative to the features' total
# variance.
SVM_COSTS, SVM_GAMMAS = (1.0, 4.0, 16.0), (0.25, 0.5, 1.0, 2.0)
LOGISTIC_COSTS = (0.1, 1.0, 10.0, 100.0)

MAX_KERNEL_ROWS = 12_000  # a kernel matrix of 1.2 GB; above this, libsvm computes the kernel on demand
KERNEL_BATCH_ROWS = 1000


class Svm:
    """A one-vs-rest RBF SVM with a precomputed kernel, which BLAS computes many times faster than libsvm."""

    def __init__(self, *, c: float = 1.0, gamma: float = 1.0, balanced: bool) -> None:
        self.c, self.gamma, self.balanced = c, gamma, balanced

    def fit(self, features: Matrix, targets: Indices) -> Self:
        self.kernel_gamma_ = self.gamma / compute_total_variance(features)
        if features.shape[0] > MAX_KERNEL_ROWS:
            weights, self.intercepts_ = self._solve_dual(features, targets, kernel="rbf", gamma=self.kernel_gamma_)
        else:
            kernel = np.empty((len(targets), len(targets)))
            for rows in gen_batches(len(targets), KERNEL_BATCH_ROWS):
                kernel[rows] = self._compute_kernel(features[rows], features)
            weights, self.intercepts_ = self._solve_dual(kernel, targets, kernel="precomputed")
        support = np.flatnonzero(weights.any(axis=1))
        self.support_vectors_, self.weights_ = features[support], weights[support]
        return self

    def predict_proba(self, features: Matrix) -> Floats:
        batches = gen_batches(features.shape[0], KERNEL_BATCH_ROWS)
        margins = np.vstack(
            [self._compute_kernel(features[rows], self.support_vectors_) @ self.weights_ for rows in batches]
        )
        return softmax(margins + self.intercepts_, axis=1)

    @classmethod
    def run_trials(
        cls, features: Floats, targets: Indices, validation_masks: list[Mask], balanced: bool
    ) -> Iterator[Trial]:
        """Yield a trial for each grid point and each of `validation_masks`.

        Distances are computed once for the grid.
        """
        distances = euclidean_distances(features.astype(np.float64), squared=True) / compute_total_variance(features)
        for gamma in SVM_GAMMAS:
            kernel = np.exp(-gamma * distances)
            for validation_mask in validation_masks:
                training_kernel = kernel[np.ix_(~validation_mask, ~validation_mask)]
                validation_kernel = kernel[np.ix_(validation_mask, ~validation_mask)]
                for c in SVM_COSTS:
                    weights, intercepts = cls(c=c, balanced=balanced)._solve_dual(
                        training_kernel, targets[~validation_mask], kernel="precomputed"
                    )
                    yield (
                        {"c": c, "gamma": gamma},
                        validation_mask,
                        (validation_kernel @ weights + intercepts).argmax(axis=1),
                    )

    def _compute_kernel(self, features: Matrix, support_vectors: Matrix) -> Floats:
        return rbf_kernel(features.astype(np.float64), support_vectors.astype(np.float64), gamma=self.kernel_gamma_)

    def _solve_dual(self, inputs: Matrix, targets: Indices, **settings: Any) -> tuple[Floats, Floats]:
        """Return the dual coefficients, by training row and class, and the intercept of each class."""
        class_count = targets.max() + 1
        weights, intercepts = np.zeros((len(targets), class_count)), np.zeros(class_count)
        for label in range(class_count) if class_count > 2 else [1]:
            svm = SVC(C=self.c, class_weight="balanced" if self.balanced else None, **settings)
            svm.fit(inputs, targets == label)
            weights[svm.support_, label] = csr_array(svm.dual_coef_).toarray()[0]
            intercepts[label] = svm.intercept_[0]
        return weights, intercepts


class Logistic:
    """Logistic regression on centred features scaled to a total variance of 1, so that one grid suits any encoder."""

    def __init__(self, *, c: float = 1.0, balanced: bool) -> None:
        self.model = LogisticRegression(alpha=1 / c, class_weight="balanced" if balanced else None, max_iter=2000)

    def fit(self, features: Floats, targets: Indices) -> Self:
        self.centre_ = features.mean(axis=0, dtype=np.float64)
        self.scale_ = compute_total_variance(features) ** 0.5 or 1.0
        self.model.fit((features - self.centre_) / self.scale_, targets)
        return self

    def predict_proba(self, features: Floats) -> Floats:
        return self.model.predict_proba((features - self.centre_) / self.scale_)

    @classmethod
    def run_trials(
        cls, features: Floats, targets: Indices, validation_masks: list[Mask], balanced: bool
    ) -> Iterator[Trial]:
        """Yield a trial for each cost and each of `validation_masks`.

        Each cost is warm-started from the previous one.
        """
        for validation_mask in validation_masks:
            classifier = cls(balanced=balanced)
            for c in LOGISTIC_COSTS:
                classifier.model.set_params(alpha=1 / c, warm_start=True)
                scores = classifier.fit(features[~validation_mask], targets[~validation_mask]).predict_proba(
                    features[validation_mask]
                )
                yield {"c": c}, validation_mask, scores.argmax(axis=1)


def fit_sparse_logistic(
    features: Matrix, targets: Indices | Mask, *, c: float, balanced: bool = False, sample_weight: Floats | None = None
) -> Any:
    """Fit a one-vs-rest logistic regression with the inverse L2 strength `c` to the sparse `features`.

    The intercepts are penalised too, as in LIBLINEAR: each is fitted as the weight of a constant column.
    """
    class_weight = "balanced" if balanced else None
    model = LogisticRegression(
        alpha=1 / c, class_weight=class_weight, fit_intercept=False, solver="newton-cg", tol=1e-5
    )
    extended_features = hstack([features, csr_array(np.ones((len(targets), 1)))], format="csr")
    with config_context(enable_metadata_routing=True):
        classifier = OneVsRestClassifier(model.set_fit_request(sample_weight=True))
        classifier.fit(extended_features, targets, sample_weight=sample_weight)
    for estimator in classifier.estimators_:
        estimator.coef_, estimator.intercept_ = estimator.coef_[:, :-1], estimator.coef_[:, -1]
        estimator.n_features_in_ = classifier.n_features_in_ = features.shape[1]
    return classifier


def fit_classifier(classifier: Any, features: Matrix, targets: Indices) -> Any:
    """Fit `classifier`, or a classifier of the class frequencies if all rows of `features` are equal."""
    return (classifier if compute_total_variance(features) else DummyClassifier()).fit(features, targets)


def search_hyperparameters(
    classifier_class: type[Svm] | type[Logistic],
    features: Floats,
    targets: Indices,
    groups: Indices,
    *,
    fold_count: int,
    max_rows: int,
    balanced: bool,
    seed: int,
) -> dict[str, float]:
    """Return the hyperparameters of `classifier_class` with the best cross-validated accuracy on about `max_rows` rows.

    The result is empty if no fold can be made.
    """
    rows = ~create_holdout_mask(groups, targets, max(0.0, 1 - max_rows / len(targets)), seed)
    features, targets = features[rows], targets[rows]
    validation_masks = (
        create_fold_masks(groups[rows], targets, fold_count, seed) if compute_total_variance(features) else []
    )
    if not validation_masks:
        return {}
    weights = compute_sample_weight("balanced" if balanced else None, targets)
    correct_weights: dict[tuple[tuple[str, float], ...], float] = {}
    for settings, validation_mask, predictions in classifier_class.run_trials(
        features, targets, validation_masks, balanced
    ):
        key = tuple(settings.items())
        correct_weights[key] = correct_weights.get(key, 0.0) + weights[validation_mask] @ (
            predictions == targets[validation_mask]
        )
    return dict(max(correct_weights, key=lambda key: round(correct_weights[key], 6)))
