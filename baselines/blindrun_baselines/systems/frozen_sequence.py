"""Sequence classifiers over frozen token embeddings, from a transformer or from fastText vectors."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from blindrun_baselines.classical.features import TOKEN_PATTERN
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.data.preprocessing import clean_post, convert_hashtags_to_words
from blindrun_baselines.data.word_vectors import read_vectors
from blindrun_baselines.systems.base import Targets
from blindrun_baselines.systems.neural_base import PostNetworkSystem

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.neural.estimator import NetworkInputs
    from blindrun_baselines.neural.training import Schedule

Head = Literal["lstm", "lstm-deep", "bilstm", "bilstm-deep", "transformer", "transformer-deep"]


@dataclass(kw_only=True)
class FrozenSequence(PostNetworkSystem):
    """Frozen token embeddings into an LSTM, a BiLSTM or a Transformer."""

    held_out: float = option(0.2, "the fraction held out for early stopping; 0 keeps the last epoch", high=0.5)
    balanced: bool = option(False, "weight classes by inverse frequency")
    head: Head = option("bilstm", "a deep one has a ReLU layer before its classifier")
    model: str = option("google-bert/bert-base-multilingual-cased", "the encoder: a hub name or a directory")
    vectors: str = option("", "a fastText .vec or .vec.gz file in `resources`, instead of `model`")
    hidden: int = option(0, "the head's hidden size; 0 uses the embedding size", high=8192)
    layers: int = option(1, "layers in the head", low=1, high=12)
    max_tokens: int = option(128, "longer posts are truncated", low=3)
    stop_words: str = option("", "a language, such as it, whose stop words are removed")

    name = "frozen-sequence"
    paper = "Siragusa and Pirrone 2023 (CHILab), §2"
    mixed_precision = True

    @property
    def models(self) -> list[str]:
        return [] if self.vectors else [self.model]

    def preprocess(self, posts: Sequence[str]) -> list[str]:
        """Return `posts` without retweet prefixes, links, mentions and stop words, and with hashtags as words."""
        posts = [convert_hashtags_to_words(clean_post(post)) for post in posts]
        if not self.stop_words:
            return posts
        from blindrun_tasks.keywords.vocabulary import Vocabulary

        stop_words = Vocabulary.load(self.stop_words).stop_words
        filtered_posts = (
            re.sub(TOKEN_PATTERN, lambda match: "" if match[0].lower() in stop_words else match[0], post)
            for post in posts
        )
        return [" ".join(post.split()) for post in filtered_posts]

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        self.width_ = 0
        super()._learn(texts, targets)

    def _build_inputs(self, posts: Sequence[str]) -> NetworkInputs:
        from blindrun_baselines.neural.estimator import NetworkInputs

        inputs = NetworkInputs.from_sequences(
            (self._look_up_vectors if self.vectors else self._encode_tokens)(self.preprocess(posts))
        )
        self.width_ = self.width_ or inputs.width
        if inputs.width != self.width_:
            source = self.vectors or self.model
            raise BaselineError(
                f"{source} has changed since training: it has {inputs.width} dimensions; expected {self.width_}."
            )
        return inputs

    def _encode_tokens(self, posts: Sequence[str]) -> Sequence[object]:
        from blindrun_baselines.neural.encoder import Encoder

        return Encoder(self.model, self.max_tokens).encode_tokens(posts)

    def _look_up_vectors(self, posts: Sequence[str]) -> Sequence[object]:
        rows = [re.findall(TOKEN_PATTERN, post)[: self.max_tokens] or [""] for post in posts]
        words = list(dict.fromkeys(word for row in rows for word in row))
        vectors_by_word = dict(zip(words, read_vectors(self.get_resource_path(self.vectors), words), strict=True))
        if not self.width_ and not any(vector.any() for vector in vectors_by_word.values()):
            raise BaselineError(f"{self.vectors} has no word of the training texts. Use vectors for their language.")
        return [np.array([vectors_by_word[word] for word in row]) for row in rows]

    def _create_schedule(self) -> Schedule:
        return replace(super()._create_schedule(), max_gradient_norm=1.0)

    def _build_network(self, input_size: int) -> nn.Module:
        from blindrun_baselines.neural.sequence_heads import SequenceNetwork

        hidden_size = self.hidden or input_size
        return SequenceNetwork(
            input_size,
            len(self.classes_),
            head=self.head,
            hidden_size=hidden_size,
            layer_count=self.layers,
            dropout=self.dropout,
        )
