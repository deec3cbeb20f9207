"""A stacking ensemble: a meta-classifier over several n-gram models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from blindrun_baselines.classical.features import Matrix, Tfidf
from blindrun_baselines.classical.holdout import Mask, assign_group_ids, create_fold_masks
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, System, Targets


@dataclass(kw_only=True)
class NgramStack(System):
    """Logistic regression over the cross-validated predictions of nine n-gram models."""

    word_n: int = option(2, "the longest word n-gram", low=2, high=20)
    char_n: int = option(5, "the longest character n-gram", low=2, high=20)
    c: float = option(1.0, "the inverse of the members' regularisation strength", low=MIN_POSITIVE)
    folds: int = option(5, "cross-validation folds for training the meta-classifier", low=2)
    balanced: bool = option(True, "weight classes by inverse frequency")

    name = "ngram-stack"
    paper = "A leading team's at PAN 2021 (De la Peña Sarracén, thesis, §7.4.1)"

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from sklearn.utils.class_weight import compute_sample_weight

        ngram_specs = [("word", 1, 1, 1), ("word", 1, self.word_n, 1), ("char_wb", 2, self.char_n, 2)]
        self.vectorizers_ = [Tfidf(*spec[:3], min_count=spec[3], sublinear_tf=True) for spec in ngram_specs]
        views = [vectorizer.fit_transform(texts) for vectorizer in self.vectorizers_]
        weights = compute_sample_weight("balanced" if self.balanced else None, targets)
        self.members_ = self._fit_members(views, targets, weights)
        margins = _compute_margins(self.members_, views)
        self.scales_ = np.maximum(margins.std(axis=0).mean(axis=0), 1e-6)
        for validation_mask in create_fold_masks(assign_group_ids(texts), targets, self.folds, self.seed):
            members = self._fit_members(
                [view[~validation_mask] for view in views], targets[~validation_mask], weights[~validation_mask]
            )
            margins[validation_mask] = _compute_margins(members, [view[validation_mask] for view in views])
        self.member_weights_, self.intercepts_ = _fit_meta_classifier(margins / self.scales_, targets, weights)

    def _scores(self, texts: Sequence[str]) -> Scores:
        from scipy.special import softmax

        margins = _compute_margins(self.members_, [vectorizer.transform(texts) for vectorizer in self.vectorizers_])
        return softmax(margins / self.scales_ @ self.member_weights_ + self.intercepts_, axis=1)

    def _fit_members(self, views: list[Matrix], targets: Targets, weights: Scores) -> list[list[tuple[Scores, Scores]]]:
        """Return for each of `views` the (coefficients, intercepts) of logistic regression, SVM and naive Bayes."""
        from sklearn.naive_bayes import MultinomialNB
        from sklearn.svm import LinearSVC

        from blindrun_baselines.classical.classifiers import fit_sparse_logistic

        def fit_logistic(view: Matrix, is_label: Mask) -> Any:
            return fit_sparse_logistic(view, is_label, c=3 * self.c, sample_weight=weights).estimators_[0]

        def fit_svm(view: Matrix, is_label: Mask) -> Any:
            svm = LinearSVC(C=self.c / 10, dual=True, tol=0.01, max_iter=10_000, random_state=self.seed)
            return svm.fit(view, is_label, sample_weight=weights)

        def fit_one_vs_rest(fit: Callable[[Matrix, Mask], Any], view: Matrix) -> tuple[Scores, Scores]:
            class_count = len(self.classes_)
            coefficients, intercepts = np.zeros((view.shape[1], class_count)), np.zeros(class_count)
            for label in range(class_count) if class_count > 2 else [1]:
                model = fit(view, targets == label)
                coefficients[:, label], intercepts[label] = model.coef_[0], model.intercept_[0]
            return coefficients, intercepts

        def fit_naive_bayes(view: Matrix) -> tuple[Scores, Scores]:
            model = MultinomialNB(alpha=0.3).fit(view, targets, sample_weight=weights)
            return model.feature_log_prob_.T, model.class_log_prior_

        return [
            [*(fit_one_vs_rest(fit, view) for fit in (fit_logistic, fit_svm)), fit_naive_bayes(view)] for view in views
        ]


def _compute_margins(members: list[list[tuple[Scores, Scores]]], views: list[Matrix]) -> Scores:
    """Return the centred margins of `members` on `views`, with the shape (texts, labels, members)."""
    member_margins = [
        view @ coefficients + intercepts
        for view_members, view in zip(members, views, strict=True)
        for coefficients, intercepts in view_members
    ]
    margins = np.stack(member_margins, axis=-1)
    return margins - margins.mean(axis=1, keepdims=True)


def _fit_meta_classifier(margins: Scores, targets: Targets, weights: Scores) -> tuple[Scores, Scores]:
    """Return the weight of each member and the intercept of each label, fitted on `margins` and `targets`.

    The weights are positive and regularised toward equal values, because on few texts the held-out margins can be
    anti-correlated with the labels.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    _, class_count, member_count = margins.shape
    one_hot_targets = np.eye(class_count)[targets]
    initial_values = np.r_[np.full(member_count, 1 / member_count), np.zeros(class_count)]

    def compute_loss(values: Scores) -> tuple[float, Scores]:
        log_probabilities = log_softmax(margins @ values[:member_count] + values[member_count:], axis=1)
        errors, deviation = (np.exp(log_probabilities) - one_hot_targets) * weights[:, None], values - initial_values
        gradient = np.r_[np.einsum("tl,tlm->m", errors, margins), errors.sum(axis=0)]
        return deviation @ deviation / 2 - weights @ (log_probabilities * one_hot_targets).sum(
            axis=1
        ), gradient + deviation

    bounds = [(1e-3, None)] * member_count + [(None, None)] * class_count
    solution = minimize(compute_loss, initial_values, jac=True, bounds=bounds, method="L-BFGS-B").x
    return solution[:member_count], solution[member_count:]
