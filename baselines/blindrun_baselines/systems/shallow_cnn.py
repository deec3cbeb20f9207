"""A one-layer convolutional network over learnt word embeddings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from blindrun_baselines.classical.features import TOKEN_PATTERN, WordIndex, limit_min_count
from blindrun_baselines.core.options import option
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.neural_base import NeuralSystem, predict_network_scores

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.neural.estimator import NetworkInputs
    from blindrun_baselines.neural.training import Schedule

WORDS_PER_BATCH, MAX_BATCH_SIZE = 2000, 32


@dataclass(kw_only=True)
class ShallowCnn(NeuralSystem):
    """Learnt word embeddings into one convolution, over the whole of a text or an author's feed."""

    batch_size: int = option(0, "examples per batch; 0 is 32, or as few as 2 for long texts")
    dropout: float = option(0.5, "the dropout probability of the embeddings", high=0.95)
    dimensions: int = option(100, "the size of a word embedding", low=1, high=4096)
    filters: int = option(64, "filters in the convolution", low=1, high=4096)
    width: int = option(3, "the kernel size, in words", low=1, high=256)
    pooling: Literal["mean", "max"] = option("mean", "how each filter is pooled over the text")
    words: int = option(30_000, "the maximum vocabulary size", low=1)
    min_count: int = option(2, "rarer words share one embedding", low=1)

    name = "shallow-cnn"
    paper = "The shape of PAN 2021's winner (De la Peña Sarracén, thesis, §7.4.1)"

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.neural.small_networks import ShallowCnnNetwork

        def build_network() -> nn.Module:
            return ShallowCnnNetwork(
                len(self.word_index_),
                len(self.classes_),
                embedding_size=self.dimensions,
                filter_count=self.filters,
                width=self.width,
                pooling=self.pooling,
                dropout=self.dropout,
            )

        validation_mask = self._create_validation_mask(texts, targets)
        training_words = (
            _tokenise(text) for text, is_held_out in zip(texts, validation_mask, strict=True) if not is_held_out
        )
        self.word_index_ = WordIndex(training_words, self.words, limit_min_count(self.min_count, len(texts)))
        inputs = self._build_inputs(texts)
        texts_in_budget = WORDS_PER_BATCH * len(texts) // sum(inputs.lengths)
        self.batch_size_ = self.batch_size or max(2, min(texts_in_budget, MAX_BATCH_SIZE))
        self.network_ = self._fit_network(build_network, inputs, targets, validation_mask)

    def _scores(self, texts: Sequence[str]) -> Scores:
        return predict_network_scores(self.network_, self._build_inputs(texts))

    def _create_schedule(self) -> Schedule:
        return replace(super()._create_schedule(), batch_size=self.batch_size_)

    def _build_inputs(self, texts: Sequence[str]) -> NetworkInputs:
        from blindrun_baselines.neural.estimator import NetworkInputs

        return NetworkInputs.from_sequences([self.word_index_(_tokenise(text)) for text in texts])


def _tokenise(text: str) -> list[str]:
    return re.findall(TOKEN_PATTERN, text.lower())
