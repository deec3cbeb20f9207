"""Linear models over TF-IDF n-grams."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from blindrun_baselines.classical.features import TOKEN_PATTERN, Matrix, Tfidf
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.constant import Constant
from blindrun_baselines.systems.multi_target_base import MultiTargetSystem
from blindrun_baselines.targets.base import LinearSettings, TargetAdapter, TargetModel


@dataclass(kw_only=True)
class LinearNgramSystem(MultiTargetSystem):
    min_n: int = option(1, "the shortest n-gram", low=1)
    max_n: int = option(2, "the longest n-gram", low=1, high=20)
    c: float = option(0.3, "the inverse of the regularisation strength", low=MIN_POSITIVE)
    lowercase: bool = option(True, "ignore letter case")
    balanced: bool = option(True, "weight classes by inverse frequency")

    paper = "PAN 2021's baselines (De la Peña Sarracén, thesis, §7.4.1)"
    vectorizer_options: ClassVar[dict[str, str]]
    logistic_c_ratio: ClassVar[float] = 1.0  # converts `c` from the classifier's loss to the logistic loss

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.min_n <= self.max_n:
            raise BaselineError(f"min_n ({self.min_n}) must be from 1 to max_n ({self.max_n}).")

    @abstractmethod
    def _fit_classifier(self, features: Matrix, targets: Targets) -> Any:
        """Return a fitted one-vs-rest classifier."""

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from sklearn.feature_extraction.text import TfidfVectorizer
        from sklearn.pipeline import make_pipeline

        vectorizer = TfidfVectorizer(
            ngram_range=(self.min_n, self.max_n), lowercase=self.lowercase, sublinear_tf=True, **self.vectorizer_options
        )
        self.fallback_: Constant | None = None
        if not any(map(vectorizer.build_analyzer(), texts)):
            self.fallback_ = Constant().fit(texts, [self.classes_[target] for target in targets])
            return
        self.pipeline_ = make_pipeline(vectorizer, self._fit_classifier(vectorizer.fit_transform(texts), targets))

    def _scores(self, texts: Sequence[str]) -> Scores:
        from scipy.special import expit

        if self.fallback_:
            return self.fallback_.predict_scores(texts)
        margins = self.pipeline_.decision_function(texts)
        return expit(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins)

    def _fit_target_model(
        self, adapter_class: type[TargetAdapter], texts: Sequence[str], targets: Sequence[Any]
    ) -> TargetModel:
        def create_tfidf() -> Tfidf:
            analyzer = self.vectorizer_options["analyzer"]
            return Tfidf(analyzer, self.min_n, self.max_n, lowercase=self.lowercase, sublinear_tf=True)

        adapter = adapter_class()
        adapter.fit(texts, targets, LinearSettings(create_tfidf, self.c * self.logistic_c_ratio, self.balanced))
        return adapter


@dataclass(kw_only=True)
class CharNgram(LinearNgramSystem):
    """TF-IDF of character n-grams within words, into logistic regression."""

    min_n: int = option(2, "the shortest n-gram", low=1)
    max_n: int = option(4, "the longest n-gram", low=1, high=20)
    c: float = option(1.0, "the inverse of the regularisation strength", low=MIN_POSITIVE)

    name = "char-ngram"
    vectorizer_options = {"analyzer": "char_wb"}

    def _fit_classifier(self, features: Matrix, targets: Targets) -> Any:
        from blindrun_baselines.classical.classifiers import fit_sparse_logistic

        return fit_sparse_logistic(features, targets, c=self.c, balanced=self.balanced)


@dataclass(kw_only=True)
class WordNgram(LinearNgramSystem):
    """TF-IDF of word n-grams, into a linear SVM."""

    name = "word-ngram"
    vectorizer_options = {"analyzer": "word", "token_pattern": TOKEN_PATTERN}
    logistic_c_ratio = 8.0  # the second derivative at 0 is 2 for the squared hinge loss, and 1/4 for the logistic loss

    def _fit_classifier(self, features: Matrix, targets: Targets) -> Any:
        from sklearn.multiclass import OneVsRestClassifier
        from sklearn.svm import LinearSVC

        svm = LinearSVC(C=self.c, class_weight="balanced" if self.balanced else None, dual=True, random_state=self.seed)
        return OneVsRestClassifier(svm).fit(features, targets)
