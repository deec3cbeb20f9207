"""An LSTM classifier with keyword similarity features (thesis §2.5)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from blindrun_baselines.classical.features import TOKEN_PATTERN, WordIndex, limit_min_count
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.keywords.extracting import MODEL_BASED_METHODS, Corpus, Extraction
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.keyword_base import KEYWORDS_HELP, KeywordSystem
from blindrun_baselines.systems.neural_base import NeuralSystem, predict_network_scores

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.neural.estimator import NetworkInputs


@dataclass(kw_only=True)
class KeywordLstm(KeywordSystem, NeuralSystem):
    """An LSTM whose output is joined with the text's similarity to each keyword."""

    keywords: str = option("", f"none, {KEYWORDS_HELP}")
    model: str = option(Extraction.model, "the transformer that attention and gradients fine-tune")
    patience: int = option(1, "epochs without a lower held-out loss before stopping; 0 never stops")
    learning_rate: float = option(3e-3, "the optimiser's learning rate", low=MIN_POSITIVE)
    dimensions: int = option(100, "the size of a word embedding", low=1, high=4096)
    hidden: int = option(64, "the LSTM's units", low=1, high=4096)
    words: int = option(30_000, "the maximum vocabulary size", low=1)
    max_tokens: int = option(128, "longer texts are truncated", low=1)

    name = "keyword-lstm"
    paper = "De la Peña Sarracén, thesis, §2.5"

    @property
    def models(self) -> list[str]:
        return [self.model] if self.keywords.lower() in MODEL_BASED_METHODS else []

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.neural.sequence_heads import KeywordLstmNetwork

        validation_mask = self._create_validation_mask(texts, targets)
        training_texts = [text for text, is_held_out in zip(texts, validation_mask, strict=True) if not is_held_out]

        def create_corpus() -> Corpus:
            settings = Extraction(top=self.top, model=self.model, seed=self.seed)
            return Corpus(
                training_texts,
                [self.classes_[target] for target in targets[~validation_mask]],
                self._get_positive_label(),
                settings,
            )

        def build_network() -> nn.Module:
            keyword_indices = [self.word_index_(words) for words in phrases]
            sizes = {"embedding_size": self.dimensions, "hidden_size": self.hidden}
            return KeywordLstmNetwork(
                len(self.word_index_), len(self.classes_), keyword_indices, dropout=self.dropout, **sizes
            )

        self.keywords_ = [] if self.keywords.lower() == "none" else self._load_keywords(create_corpus)
        phrases = list(map(self._tokenise, self.keywords_))
        self.word_index_ = WordIndex(map(self._tokenise, training_texts), self.words, limit_min_count(2, len(texts)))
        self.word_index_.add_words(word for words in phrases for word in words)
        self.network_ = self._fit_network(build_network, self._build_inputs(texts), targets, validation_mask)

    def _scores(self, texts: Sequence[str]) -> Scores:
        return predict_network_scores(self.network_, self._build_inputs(texts))

    def _build_inputs(self, texts: Sequence[str]) -> NetworkInputs:
        from blindrun_baselines.neural.estimator import NetworkInputs

        return NetworkInputs.from_sequences([self.word_index_(self._tokenise(text)) for text in texts])

    def _tokenise(self, text: str) -> list[str]:
        return re.findall(TOKEN_PATTERN, text.lower())[: self.max_tokens]
