"""Team Astralis's systems for HASOC 2020. Both remove retweet prefixes, links and mentions, and share one encoding."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from blindrun_baselines.classical.features import Matrix, Tfidf, average_over_posts
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.data.preprocessing import clean_post
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.neural_base import NeuralSystem, PostNetworkSystem, predict_network_scores

if TYPE_CHECKING:
    from torch import Tensor, nn

    from blindrun_baselines.neural.estimator import NetworkInputs

DEFAULT_MODEL = "google-bert/bert-base-uncased"


@dataclass(kw_only=True)
class NgramCnn(PostNetworkSystem):
    """A frozen transformer's token embeddings into bigram and trigram convolutions."""

    learning_rate: float = option(2e-4, "the optimiser's learning rate", low=MIN_POSITIVE)
    dropout: float = option(0.4, "the dropout probability of the embeddings", high=0.95)
    model: str = option(DEFAULT_MODEL, "the encoder, such as BERT or GPT-2: a hub name or a directory")
    max_tokens: int = option(128, "longer posts are truncated", low=3)
    four_grams: bool = option(False, "add a third convolution")
    filters: int = option(128, "filters in each convolution", low=1, high=4096)
    hidden: int = option(128, "the dense layer's size", low=1, high=8192)

    name = "ngram-cnn"
    paper = "Team Astralis at HASOC 2020, §4.3.5"
    mixed_precision = True

    @property
    def models(self) -> list[str]:
        return [self.model]

    def _build_inputs(self, posts: Sequence[str]) -> NetworkInputs:
        from blindrun_baselines.neural.estimator import NetworkInputs

        return NetworkInputs.from_sequences(_encode_tokens(posts, self.model, self.max_tokens), with_layout=True)

    def _build_network(self, input_size: int) -> nn.Module:
        from blindrun_baselines.neural.small_networks import NgramCnnNetwork

        widths = (2, 3, 4) if self.four_grams else (2, 3)
        return NgramCnnNetwork(
            input_size,
            len(self.classes_),
            widths=widths,
            filter_count=self.filters,
            hidden_size=self.hidden,
            dropout=self.dropout,
        )


@dataclass(kw_only=True)
class Cbow(NeuralSystem):
    """The mean token embedding or TF-IDF, into an SVM, nearest neighbours, naive Bayes or a five-layer network."""

    features: Literal["embedding", "tfidf"] = option("embedding", "TF-IDF is of words and word pairs")
    classifier: Literal["svm", "knn", "naive-bayes", "network"] = option("svm", "the training options apply to network")
    model: str = option(DEFAULT_MODEL, "for embedding: a hub name or a directory")
    max_tokens: int = option(128, "for embedding: longer posts are truncated", low=3)
    min_count: int = option(5, "for tfidf: an n-gram's minimum document frequency", low=1)
    c: float = option(1.0, "for svm: the inverse of the regularisation strength", low=MIN_POSITIVE)
    neighbours: int = option(3, "for knn: the number of neighbours", low=1)

    name = "cbow"
    paper = "Team Astralis at HASOC 2020, §4.2-4.3"
    kinds = PostNetworkSystem.kinds

    @property
    def models(self) -> list[str]:
        return [self.model] if self.features == "embedding" else []

    @property
    def needs_torch(self) -> bool:
        return bool(self.models) or self.classifier == "network"

    def vectorise(self, texts: Sequence[str]) -> Matrix:
        """Return the classifier's features for `texts`."""
        if self.features == "tfidf":
            return self.ngrams_.transform([clean_post(text) for text in texts])
        return average_over_posts(texts, self._average_token_states)

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.classical.classifiers import fit_classifier

        if self.features == "tfidf":
            self.ngrams_: Tfidf = Tfidf("word", 1, 2, min_count=self.min_count)
            vectors = self.ngrams_.fit_transform([clean_post(text) for text in texts])
        else:
            vectors = self.vectorise(texts)
        if self.classifier != "network":
            self.classifier_ = fit_classifier(self._create_classifier(len(texts)), vectors, targets)
            return
        from blindrun_baselines.neural.estimator import NetworkInputs
        from blindrun_baselines.neural.small_networks import build_five_layer_mlp

        self.network_ = self._fit_network(
            lambda: build_five_layer_mlp(vectors.shape[1], len(self.classes_), self.dropout),
            NetworkInputs.from_vectors(vectors),
            targets,
            self._create_validation_mask(texts, targets),
        )

    def _scores(self, texts: Sequence[str]) -> Scores:
        if self.classifier != "network":
            return self.classifier_.predict_proba(self.vectorise(texts))
        from blindrun_baselines.neural.estimator import NetworkInputs

        return predict_network_scores(self.network_, NetworkInputs.from_vectors(self.vectorise(texts)))

    def _average_token_states(self, posts: Sequence[str]) -> Matrix:
        return np.stack(
            [states.float().mean(0).numpy() for states in _encode_tokens(posts, self.model, self.max_tokens)]
        )

    def _create_classifier(self, example_count: int) -> Any:
        from sklearn.naive_bayes import GaussianNB, MultinomialNB
        from sklearn.neighbors import KNeighborsClassifier

        from blindrun_baselines.classical.classifiers import Svm

        if self.classifier == "svm":
            return Svm(c=self.c, balanced=self.balanced)
        if self.classifier == "knn":
            return KNeighborsClassifier(min(self.neighbours, example_count))
        priors = np.full(len(self.classes_), 1 / len(self.classes_)) if self.balanced else None
        return MultinomialNB(class_prior=priors) if self.features == "tfidf" else GaussianNB(priors=priors)


def _encode_tokens(posts: Sequence[str], model: str, max_tokens: int) -> list[Tensor]:
    from blindrun_baselines.neural.encoder import Encoder

    return Encoder(model, max_tokens).encode_tokens([clean_post(post) for post in posts])
