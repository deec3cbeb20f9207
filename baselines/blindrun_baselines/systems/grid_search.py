"""Finogeev et al.'s systems: a dense vector for each author or text, into a classifier tuned by grid search."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.classical.features import Tfidf, average_over_posts, compute_total_variance
from blindrun_baselines.classical.holdout import assign_group_ids
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, System, Targets
from blindrun_baselines.texts import convert_to_texts
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from blindrun_baselines.neural.adaptation import AdaptedEncoder

Vectors = NDArray[np.floating]
Classifier = Literal["svm", "logistic"]

DEFAULT_N_AND_DIMENSIONS = {"en": (3, 20), "es": (6, 50)}


@dataclass(kw_only=True)
class GridSearchSystem(System):
    """A classifier over dense vectors, with hyperparameters from a cross-validated grid search."""

    classifier: Classifier = option("svm", "an RBF SVM or logistic regression")
    folds: int = option(10, "cross-validation folds in the grid search", low=2)
    search_texts: int = option(1500, "the grid search uses a sample of about this many", low=10, high=10_000)
    balanced: bool = option(True, "weight classes by inverse frequency")

    @abstractmethod
    def vectorise(self, texts: Sequence[str]) -> Vectors:
        """Return the classifier's features for `texts`."""

    @abstractmethod
    def _fit_vectoriser(self, texts: Sequence[str]) -> Vectors:
        """Fit the feature extractor on `texts`, and return their features."""

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.classical.classifiers import Logistic, Svm, fit_classifier, search_hyperparameters

        vectors = self._fit_vectoriser(texts)
        classifier_class: type[Svm] | type[Logistic] = Svm if self.classifier == "svm" else Logistic
        search_options: dict[str, Any] = {"fold_count": self.folds, "max_rows": self.search_texts, "seed": self.seed}
        self.settings_ = search_hyperparameters(
            classifier_class, vectors, targets, assign_group_ids(texts), balanced=self.balanced, **search_options
        )
        self.classifier_ = fit_classifier(classifier_class(balanced=self.balanced, **self.settings_), vectors, targets)

    def _scores(self, texts: Sequence[str]) -> Scores:
        return self.classifier_.predict_proba(self.vectorise(texts))


@dataclass(kw_only=True)
class CharPca(GridSearchSystem):
    """TF-IDF of character n-grams, reduced by PCA, into a classifier."""

    classifier: Classifier = option("logistic", "an RBF SVM or logistic regression")
    n: int = option(0, "the n-grams' length; 0 is 6 for Spanish and otherwise 3", high=20)
    dimensions: int = option(0, "PCA components; 0 is 50 for Spanish and otherwise 20")

    name = "char-pca"
    paper = "Finogeev et al. 2021, §3"

    def vectorise(self, texts: Sequence[str]) -> Vectors:
        return self.pca_.transform(self.ngrams_.transform(texts)) if self.pca_ else np.zeros((len(texts), 1))

    def _fit_vectoriser(self, texts: Sequence[str]) -> Vectors:
        from sklearn.decomposition import PCA

        lang = Counter(text.lang.lower()[:2] for text in convert_to_texts(texts)).most_common(1)[0][0]
        defaults = DEFAULT_N_AND_DIMENSIONS.get(lang, DEFAULT_N_AND_DIMENSIONS["en"])
        self.ngram_length_, dimensions = self.n or defaults[0], self.dimensions or defaults[1]
        self.ngrams_ = Tfidf("char", self.ngram_length_, self.ngram_length_, min_count=2, sublinear_tf=True)
        ngrams = self.ngrams_.fit_transform(texts)
        self.pca_: Any = None
        if not compute_total_variance(ngrams):
            return self.vectorise(texts)
        if dimensions < min(ngrams.shape) - 1:
            self.pca_ = PCA(dimensions, svd_solver="arpack", random_state=self.seed).fit(ngrams)
        else:
            self.pca_ = PCA(min(dimensions, len(texts) - 1, ngrams.shape[1]), svd_solver="full").fit(ngrams.toarray())
        return self.pca_.transform(ngrams)


@dataclass(kw_only=True)
class MeanEmbedding(GridSearchSystem):
    """The mean of an author's posts' embeddings, into a classifier."""

    model: str = option("google-bert/bert-base-multilingual-cased", "the encoder: a hub name or a directory")
    max_tokens: int = option(128, "longer posts are truncated", low=3)
    adapt: str = option("", "a .txt file in `resources`, one post per line, for masked-LM adaptation")
    adapt_epochs: int = option(1, "for the adaptation", low=1)
    adapt_batch_size: int = option(32, "for the adaptation", low=1)
    adapt_learning_rate: float = option(5e-5, "for the adaptation", low=MIN_POSITIVE)

    name = "mean-embedding"
    paper = "Finogeev et al. 2021, §2-3"
    kinds = find_class_kinds(InputLayout.ITEMS, InputLayout.FEEDS)

    @property
    def models(self) -> list[str]:
        return [self.model]

    def vectorise(self, texts: Sequence[str]) -> Vectors:
        from blindrun_baselines.neural.encoder import Encoder

        return average_over_posts(texts, (self.adapted_encoder_ or Encoder(self.model, self.max_tokens)).embed)

    def _fit_vectoriser(self, texts: Sequence[str]) -> Vectors:
        from blindrun_baselines.neural.adaptation import adapt_encoder

        self.adapted_encoder_: AdaptedEncoder | None = None
        if self.adapt:
            self.adapted_encoder_ = adapt_encoder(
                self.model,
                self._read_adaptation_posts(),
                max_tokens=self.max_tokens,
                epochs=self.adapt_epochs,
                batch_size=self.adapt_batch_size,
                learning_rate=self.adapt_learning_rate,
                seed=self.seed,
            )
        return self.vectorise(texts)

    def _read_adaptation_posts(self) -> list[str]:
        """Return the non-empty lines of the resource file `adapt`."""
        from blindrun_tasks.formats.tables.text import open_text

        path, posts = self.get_resource_path(self.adapt), []
        if path.suffix.lower() == ".txt" and path.is_file():
            with open_text(path) as lines:
                posts = [post for line in lines if (post := line.strip())]
        if not posts:
            raise BaselineError(f"{path} must be a .txt file with a post on each line, and no other columns.")
        return posts
