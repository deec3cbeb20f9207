"""Extracting a class's keywords by HMRF, the harmonic mean of relative frequencies (De la Peña Sarracén and Rosso)."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from statistics import NormalDist
from typing import Literal

import numpy as np

from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.keywords.matching import get_word_character_class, tokenise_text
from blindrun_tasks.keywords.vocabulary import ADJECTIVE, NOUN, Vocabulary

Variant = Literal["thesis", "package"]
Phrase = tuple[str, ...]

MIN_WORDS = 10
MIN_PHRASE_COUNT = 3  # PMI overrates phrases that occur once


@dataclass(frozen=True)
class Keywords:
    words: dict[str, float]  # with their scores, the highest first
    phrases: dict[str, float]  # with their PMI
    language: str


def extract_keywords(
    texts: Sequence[str],
    is_positive: Sequence[bool],
    *,
    word_count: int = 50,
    phrase_count: int = 10,
    variant: Variant = "thesis",
    language: str | None = None,
    min_class_count: int = 0,
) -> Keywords:
    """Return up to `word_count` keywords of the positive class in `texts`, and `phrase_count` phrases of them.

    The `variant` "thesis" ranks by HMRF in the positive class minus HMRF in the negative one, on empirical CDFs.
    "package", as in its author's `hmrf` package, ranks by the first alone, on normal CDFs. Words and phrases that occur
    fewer than `min_class_count` times in either class are skipped; that threshold is lowered if fewer than MIN_WORDS
    would remain.
    """
    tokens: tuple[list[list[str]], list[list[str]]] = [], []
    for text, label in zip(texts, is_positive, strict=True):
        tokens[bool(label)].append(tokenise_text(text))
    negative_counts, positive_counts = (Counter(chain.from_iterable(class_tokens)) for class_tokens in tokens)
    total_counts = negative_counts + positive_counts
    vocabulary = Vocabulary.load(language) if language else Vocabulary.detect_language(total_counts)
    word_classes = {word: tags for word in sorted(total_counts) if (tags := vocabulary.get_word_classes(word))}
    counts = np.array(
        [[counter[word] for word in word_classes] for counter in (positive_counts, negative_counts)], float
    )
    if not counts.sum(axis=1).all():
        raise InputError(
            t"Finding keywords needs training texts of both classes. Set {OptionRef('keywords')} or "
            t"{OptionRef('column')} instead."
        )
    positive_scores, negative_scores = (
        compute_hmrf(class_counts, counts.sum(axis=0), variant) for class_counts in counts
    )
    scores = positive_scores - negative_scores if variant == "thesis" else positive_scores
    ranked = np.lexsort((-positive_scores, -scores))
    ranked = ranked[(positive_scores > negative_scores)[ranked] & (counts[0, ranked] > 0)]
    minority_counts = counts.min(axis=0)[ranked]
    min_count = int(np.sort(minority_counts)[-MIN_WORDS:].min(initial=min_class_count))
    candidates = list(word_classes)
    keywords = {candidates[index]: float(scores[index]) for index in ranked[minority_counts >= min_count][:word_count]}
    negative_phrases, positive_phrases = (
        _count_phrases(class_tokens, {word: word_classes[word] for word in keywords}) for class_tokens in tokens
    )
    frequent_phrases = {
        phrase: count
        for phrase, count in positive_phrases.items()
        if count >= max(MIN_PHRASE_COUNT, min_count) and negative_phrases[phrase] >= min_count
    }
    return Keywords(keywords, dict(_rank_by_pmi(frequent_phrases, positive_counts)[:phrase_count]), vocabulary.language)


def compute_hmrf(class_counts: np.ndarray, total_counts: np.ndarray, variant: Variant = "thesis") -> np.ndarray:
    """Return each word's HMRF score in one class, from its `class_counts` there and its `total_counts` in all texts."""
    cdf = _compute_empirical_cdf if variant == "thesis" else _compute_normal_cdf
    frequency_cdf, precision_cdf = cdf(class_counts / class_counts.sum()), cdf(class_counts / total_counts)
    return 2 * frequency_cdf * precision_cdf / np.maximum(frequency_cdf + precision_cdf, np.finfo(float).tiny)


def _compute_empirical_cdf(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.sort(values), values, side="right") / len(values)


def _compute_normal_cdf(values: np.ndarray) -> np.ndarray:
    return np.array(list(map(NormalDist(values.mean(), values.std() or 1).cdf, values.tolist())))


def _count_phrases(texts: Iterable[list[str]], word_classes: Mapping[str, set[str]]) -> Counter[Phrase]:
    """Count the phrases in `texts`: a keyword adjective or noun, at most one other word, and a keyword noun."""
    first_words = {word for word in word_classes if word_classes[word] & {ADJECTIVE, NOUN}}
    nouns = {word for word in word_classes if NOUN in word_classes[word]}
    is_word = re.compile(get_word_character_class()).match
    return Counter(
        tuple(tokens[start : end + 1])
        for tokens in texts
        if not first_words.isdisjoint(tokens)
        for start, token in enumerate(tokens)
        if token in first_words
        for end in range(start + 1, min(start + 3, len(tokens)))
        if tokens[end] in nouns and is_word(tokens[end - 1])
    )


def _rank_by_pmi(phrases: Mapping[Phrase, int], counts: Counter[str]) -> list[tuple[str, float]]:
    """Return `phrases` with their pointwise mutual information, the highest first. `counts` has the token counts."""
    is_word = re.compile(get_word_character_class()).match
    total = sum(count for token, count in counts.items() if is_word(token))
    scored = (
        (" ".join(phrase), math.log2(count / total) - sum(math.log2(counts[word] / total) for word in phrase))
        for phrase, count in phrases.items()
    )
    return sorted(scored, key=lambda pair: (-pair[1], pair[0]))
