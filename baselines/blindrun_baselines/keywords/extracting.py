"""The common interface of the keyword extractors: `Corpus.keywords` and its options."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress
from typing import Literal, get_args

import numpy as np

from blindrun_baselines.core import options
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.core.options import option
from blindrun_baselines.keywords.finetuned_classifier import FinetunedClassifier, FinetuningOptions

Method = Literal["hmrf", "attention", "gradients", "tf", "tfidf", "textrank", "rake", "yake"]
METHODS: tuple[str, ...] = get_args(Method)
MODEL_BASED_METHODS = ("attention", "gradients")


@dataclass(kw_only=True)
class Extraction(FinetuningOptions):
    """The options of every extractor."""

    top: int = option(20, "how many keywords; hmrf adds up to a fifth as many phrases", low=1, high=10_000)
    texts: int = option(0, "how many texts to sample; 0 means all")
    language: str = option("", "the language of the stop words; detected by default")
    hmrf: Literal["thesis", "package"] = option("thesis", "for hmrf: the ranking variant")
    min_count: int = option(0, "for hmrf: a keyword's minimum count in each class")
    centrality: Literal["eigenvector", "degree", "in-degree", "out-degree"] = option("eigenvector", "for attention")
    steps: int = option(16, "for gradients: the number of integration steps", low=2, high=1000)
    explained: int = option(1000, "for gradients: how many texts to sample for attribution; 0 means all")
    both_classes: bool = option(False, "tf, textrank, rake and yake read all texts, not only the positive ones")

    def __post_init__(self) -> None:
        options.validate_options(self)


class Corpus:
    """Labelled texts to extract keywords from. The transformer is fine-tuned once, when a method first needs it."""

    def __init__(
        self, texts: Sequence[str], labels: Sequence[str], positive: str, settings: Extraction | None = None
    ) -> None:
        from blindrun_tasks.keywords.matching import tokenise_text
        from blindrun_tasks.keywords.vocabulary import Vocabulary

        self.settings, self.positive = settings or Extraction(), positive
        indices = _sample_indices(len(texts), self.settings.texts, self.settings.seed)
        self.texts, self.labels = [str(texts[index]) for index in indices], [labels[index] for index in indices]
        self.is_positive = [label == positive for label in self.labels]
        if all(self.is_positive) or not any(self.is_positive):
            raise BaselineError(f"Keyword extraction needs texts with the label {positive!r}, and texts without.")
        if self.settings.language:
            self.vocabulary = Vocabulary.load(self.settings.language)
        else:
            self.vocabulary = Vocabulary.detect_language(Counter(chain.from_iterable(map(tokenise_text, self.texts))))

    @cached_property
    def classifier(self) -> FinetunedClassifier:
        return self.settings.finetune_classifier(self.texts, self.labels, self.positive)

    def keywords(self, method: str) -> dict[str, float]:
        """Return the keywords that `method` extracts, with their scores, best first."""
        if method not in METHODS:
            raise BaselineError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
        if method == "hmrf":
            return _drop_long_keywords(self._extract_hmrf())
        scores = _drop_long_keywords(
            self._extract_with_model(method) if method in MODEL_BASED_METHODS else self._extract_unsupervised(method)
        )
        return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0]))[: self.settings.top])

    def _extract_hmrf(self) -> dict[str, float]:
        from blindrun_tasks.keywords.hmrf import extract_keywords

        keywords = extract_keywords(
            self.texts,
            self.is_positive,
            word_count=self.settings.top,
            phrase_count=self.settings.top // 5,
            variant=self.settings.hmrf,
            language=self.vocabulary.language,
            min_class_count=self.settings.min_count,
        )
        return keywords.words | keywords.phrases

    def _extract_unsupervised(self, method: str) -> dict[str, float]:
        from blindrun_baselines.keywords import unsupervised

        positive_texts = list(compress(self.texts, self.is_positive))
        negative_texts = [
            text for text, is_positive in zip(self.texts, self.is_positive, strict=True) if not is_positive
        ]
        texts = self.texts if self.settings.both_classes else positive_texts
        if method == "tfidf":
            return unsupervised.compute_split_tfidf(positive_texts, negative_texts, self.vocabulary)
        if method == "yake":
            return unsupervised.compute_yake(texts, self.vocabulary, self.settings.top)
        extractors = {
            "tf": unsupervised.compute_term_frequency,
            "textrank": unsupervised.compute_textrank,
            "rake": unsupervised.compute_rake,
        }
        return extractors[method](texts, self.vocabulary)

    def _extract_with_model(self, method: str) -> dict[str, float]:
        network, settings = self.classifier.network, self.settings
        if method == "attention":
            from blindrun_baselines.keywords.attention import build_attention_graph, compute_centralities

            words, graph = build_attention_graph(network, self.texts, self.is_positive, self.vocabulary.stop_words)
            scores = dict(zip(words, compute_centralities(graph, settings.centrality).tolist(), strict=True))
        else:
            from blindrun_baselines.keywords.salience import compute_salience

            texts = [self.texts[index] for index in _sample_indices(len(self.texts), settings.explained, settings.seed)]
            scores = compute_salience(network, texts, self.classifier.output_indices[self.positive], settings.steps)
        return {word: score for word, score in scores.items() if score > 0 and self.vocabulary.get_word_classes(word)}


def _sample_indices(total: int, count: int, seed: int) -> list[int]:
    """Return `count` random indices below `total`, sorted. A `count` of 0 returns all."""
    return sorted(np.random.default_rng(seed).permutation(total)[: count or None].tolist())


def _drop_long_keywords(scores: dict[str, float]) -> dict[str, float]:
    """Return `scores` without overlong keywords.

    In a script without spaces, a whole text can be tokenised as one word.
    """
    from blindrun_tasks.keywords.files import MAX_KEYWORD_CHARACTERS

    return {keyword: score for keyword, score in scores.items() if len(keyword) <= MAX_KEYWORD_CHARACTERS}
