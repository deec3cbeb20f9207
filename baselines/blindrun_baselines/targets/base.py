"""The interface of a target adapter, and the linear model that the adapters share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.classical.features import Matrix, Tfidf

type Floats = NDArray[np.floating]

CERTAIN_LOGIT = 20.0  # of an output that has the same value in every training row


class LinearSettings(NamedTuple):
    create_tfidf: Callable[[], Tfidf]
    c: float  # the inverse L2 strength for the logistic loss
    balanced: bool


class LinearModel(NamedTuple):
    weights: Floats  # a row per feature and a column per output
    intercepts: Floats

    def compute_outputs(self, features: Matrix) -> Floats:
        return features @ self.weights + self.intercepts


class TargetModel(Protocol):
    @property
    def field(self) -> str: ...

    def predict(self, texts: Sequence[str]) -> list[Any]: ...


@dataclass
class ConstantTarget:
    """Predicts `target` for every text."""

    field: str
    target: Any

    def predict(self, texts: Sequence[str]) -> list[Any]:
        return [self.target] * len(texts)


class TargetAdapter(ABC):
    """Encodes one type of target for a linear model over TF-IDF features, and decodes that model's outputs."""

    field: ClassVar[str]  # the target's key in training lines and predictions

    @staticmethod
    @abstractmethod
    def compute_constant(targets: Sequence[Any]) -> Any:
        """Return the prediction for training `targets` that ignores the text."""

    @abstractmethod
    def fit(self, texts: Sequence[str], targets: Sequence[Any], settings: LinearSettings) -> None:
        """Train on `texts` and their `targets`."""

    @abstractmethod
    def predict(self, texts: Sequence[str]) -> list[Any]:
        """Return a target for each of `texts`, which is not empty."""


def fit_one_vs_rest(features: Matrix, indicators: NDArray[np.bool], *, c: float, balanced: bool) -> LinearModel:
    """Fit a logistic regression to each column of `indicators`. The model's outputs are logits."""
    from blindrun_baselines.classical.classifiers import fit_sparse_logistic

    weights = np.zeros((features.shape[1], indicators.shape[1]))
    intercepts = np.where(indicators.any(axis=0), CERTAIN_LOGIT, -CERTAIN_LOGIT)
    for column in np.flatnonzero(indicators.any(axis=0) & ~indicators.all(axis=0)):
        [estimator] = fit_sparse_logistic(features, indicators[:, column], c=c, balanced=balanced).estimators_
        weights[:, column], intercepts[column] = estimator.coef_[0], estimator.intercept_[0]
    return LinearModel(weights, intercepts)
