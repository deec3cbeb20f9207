"""Adapters for targets that describe a whole item: a set of labels, a distribution over labels, or a number."""

from abc import abstractmethod
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.targets.base import Floats, LinearModel, LinearSettings, TargetAdapter, fit_one_vs_rest
from blindrun_baselines.texts import convert_to_texts

CONTEXT_WEIGHT = 0.5  # the norm of a context field's features; the text's have norm 1
LOGISTIC_CURVATURE = 0.25  # the logistic loss's second derivative at 0, relative to that of half the squared error


class ItemAdapter(TargetAdapter):
    """The features are the n-grams of the text, and separately those of each context field."""

    def fit(self, texts: Sequence[str], targets: Sequence[Any], settings: LinearSettings) -> None:
        context_fields = sorted({field for text in convert_to_texts(texts) for field in text.context})
        self.vectorizers = {field: settings.create_tfidf() for field in (None, *context_fields)}
        features = _stack_features(
            [tfidf.fit_transform(_get_field_texts(texts, field)) for field, tfidf in self.vectorizers.items()]
        )
        self.model = self._fit_model(features, targets, settings)

    def predict(self, texts: Sequence[str]) -> list[Any]:
        features = _stack_features(
            [tfidf.transform(_get_field_texts(texts, field)) for field, tfidf in self.vectorizers.items()]
        )
        return self._decode_outputs(self.model.compute_outputs(features))

    @abstractmethod
    def _fit_model(self, features: Matrix, targets: Sequence[Any], settings: LinearSettings) -> LinearModel:
        """Return a model fitted to `targets`, and store what `_decode_outputs` needs."""

    @abstractmethod
    def _decode_outputs(self, outputs: Floats) -> list[Any]:
        """Return the target for each row of `outputs`."""


def _get_field_texts(texts: Sequence[str], field: str | None) -> Sequence[str]:
    """Return the context `field` of each of `texts`, or `texts` if `field` is None."""
    return texts if field is None else [text.context.get(field, "") for text in convert_to_texts(texts)]


def _stack_features(blocks: list[Matrix]) -> Matrix:
    from scipy.sparse import hstack

    return hstack([blocks[0], *(CONTEXT_WEIGHT * block for block in blocks[1:])], format="csr")


class LabelSetAdapter(ItemAdapter):
    """One logistic regression for each label."""

    field = "labels"

    @staticmethod
    def compute_constant(targets: Sequence[Sequence[str]]) -> list[str]:
        counts = Counter(label for labels in targets for label in set(labels))
        return sorted(label for label, count in counts.items() if 2 * count > len(targets))

    def _fit_model(self, features: Matrix, targets: Sequence[Sequence[str]], settings: LinearSettings) -> LinearModel:
        self.labels = sorted({label for labels in targets for label in labels})
        indicators = np.array([[label in labels for label in self.labels] for labels in targets], dtype=bool)
        return fit_one_vs_rest(features, indicators, c=settings.c, balanced=settings.balanced)

    def _decode_outputs(self, outputs: Floats) -> list[list[str]]:
        return [[self.labels[column] for column in np.flatnonzero(row > 0)] for row in outputs]


class DistributionAdapter(ItemAdapter):
    """Multinomial logistic regression that minimises the cross-entropy with the training distributions."""

    field = "distribution"

    @staticmethod
    def compute_constant(targets: Sequence[dict[str, float]]) -> dict[str, float]:
        totals = defaultdict[str, float](float)
        for distribution in targets:
            for label, probability in distribution.items():
                totals[label] += probability
        return {label: total / len(targets) for label, total in sorted(totals.items())}

    def _fit_model(
        self, features: Matrix, targets: Sequence[dict[str, float]], settings: LinearSettings
    ) -> LinearModel:
        from sklearn.linear_model import LogisticRegression

        self.labels = [label for label, mean in self.compute_constant(targets).items() if mean > 0]
        weights, intercepts = np.zeros((features.shape[1], len(self.labels))), np.zeros(len(self.labels))
        if len(self.labels) > 1:
            # An item occurs once for each of its labels, weighted by that label's probability.
            probabilities = np.array([[target.get(label, 0.0) for label in self.labels] for target in targets])
            rows, columns = probabilities.nonzero()
            classifier = LogisticRegression(alpha=1 / settings.c, solver="newton-cg", tol=1e-5)
            classifier.fit(features[rows], columns, sample_weight=probabilities[rows, columns])
            output_count = len(classifier.coef_)  # 1 for two labels, where the first label's logit stays 0
            weights[:, -output_count:], intercepts[-output_count:] = classifier.coef_.T, classifier.intercept_
        return LinearModel(weights, intercepts)

    def _decode_outputs(self, outputs: Floats) -> list[dict[str, float]]:
        from scipy.special import softmax

        return [dict(zip(self.labels, row, strict=True)) for row in softmax(outputs, axis=1).tolist()]


class ValueAdapter(ItemAdapter):
    """Ridge regression, clipped to the range of the training values."""

    field = "value"

    @staticmethod
    def compute_constant(targets: Sequence[float]) -> float:
        return fmean(targets)

    def _fit_model(self, features: Matrix, targets: Sequence[float], settings: LinearSettings) -> LinearModel:
        from sklearn.linear_model import Ridge

        self.value_range = (float(min(targets)), float(max(targets)))
        ridge = Ridge(alpha=1 / (LOGISTIC_CURVATURE * settings.c), solver="lsqr").fit(features, targets)
        return LinearModel(ridge.coef_[:, None], np.array([ridge.intercept_]))

    def _decode_outputs(self, outputs: Floats) -> list[float]:
        return outputs[:, 0].clip(*self.value_range).tolist()
