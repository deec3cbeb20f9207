"""The adapter for character spans: a tagger that classifies each token from itself and its two neighbours."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.classical.features import TOKEN_PATTERN, Matrix
from blindrun_baselines.core.target_values import Span
from blindrun_baselines.targets.base import LinearSettings, TargetAdapter, fit_one_vs_rest

type Indices = NDArray[np.intp]

NO_LABEL = ""  # the label of a span [start, end]
OUTSIDE = -1  # the tag of a token in no span
NEIGHBOUR_WEIGHT = 0.5
VALIDATION_STRIDE = 5  # every fifth training text selects the threshold
THRESHOLDS = (0.0, -0.5, 0.5, -1.0, -1.5, -2.0, -2.5, -3.0)  # logits; the first wins a tie

_TOKEN = re.compile(TOKEN_PATTERN)
# Thai, kana and Han are written without spaces, so each of their characters is a token.
_UNSPACED_CHARACTER = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uff00-\uff0f]")


class Tokens(NamedTuple):
    """The tokens of several texts, in order."""

    strings: list[str]
    text_indices: Indices
    starts: Indices
    ends: Indices


def tokenise_texts(texts: Sequence[str]) -> Tokens:
    rows = [
        (text_index, *match.span())
        for text_index, text in enumerate(texts)
        for match in _TOKEN.finditer(_UNSPACED_CHARACTER.sub("!", text))
    ]
    text_indices, starts, ends = np.array(rows, dtype=np.intp).reshape(-1, 3).T
    return Tokens([texts[index][start:end] for index, start, end in rows], text_indices, starts, ends)


class SpanAdapter(TargetAdapter):
    """One logistic regression for each span label. Consecutive tokens with the same label form one span."""

    field = "spans"

    @staticmethod
    def compute_constant(targets: Sequence[Sequence[Span]]) -> list[Span]:
        return []

    def fit(self, texts: Sequence[str], targets: Sequence[Sequence[Span]], settings: LinearSettings) -> None:
        tokens = tokenise_texts(texts)
        self.labels = sorted({_get_label(span) for spans in targets for span in spans}) or [NO_LABEL]
        self.vectorizer = settings.create_tfidf()
        self.vectorizer.fit_transform(sorted(set(tokens.strings)))
        features, indicators = self._extract_features(tokens), self._encode_spans(tokens, targets)
        is_validation = tokens.text_indices % VALIDATION_STRIDE == VALIDATION_STRIDE - 1
        model = fit_one_vs_rest(features[~is_validation], indicators[~is_validation], c=settings.c, balanced=False)
        logits, is_inside = model.compute_outputs(features).max(axis=1), indicators.any(axis=1)
        self.threshold = max(
            THRESHOLDS, key=lambda threshold: _sum_character_f1(tokens, is_inside, logits > threshold, is_validation)
        )
        self.model = fit_one_vs_rest(features, indicators, c=settings.c, balanced=False)

    def predict(self, texts: Sequence[str]) -> list[list[Span]]:
        tokens = tokenise_texts(texts)
        logits = self.model.compute_outputs(self._extract_features(tokens))
        tags = np.where(logits.max(axis=1) > self.threshold, logits.argmax(axis=1), OUTSIDE)
        rows = np.column_stack([tokens.text_indices, tags, tokens.starts, tokens.ends]).tolist()
        spans: list[list[Span]] = [[] for _ in texts]
        for (text_index, tag), group in groupby(rows, key=lambda row: row[:2]):
            if tag != OUTSIDE:
                span_rows, label = list(group), self.labels[tag]
                start, end = span_rows[0][2], span_rows[-1][3]
                spans[text_index].append((start, end) if label == NO_LABEL else (start, end, label))
        return spans

    def _encode_spans(self, tokens: Tokens, targets: Sequence[Sequence[Span]]) -> NDArray[np.bool]:
        """Return whether each token overlaps a span of each label."""
        indicators = np.zeros((len(tokens.strings), len(self.labels)), dtype=bool)
        boundaries = np.searchsorted(tokens.text_indices, np.arange(len(targets) + 1))
        for text_index, spans in enumerate(targets):
            rows = slice(*boundaries[text_index : text_index + 2])
            for span in spans:
                overlaps = (tokens.starts[rows] < span[1]) & (tokens.ends[rows] > span[0])
                indicators[rows, self.labels.index(_get_label(span))] |= overlaps
        return indicators

    def _extract_features(self, tokens: Tokens) -> Matrix:
        """Return for each token the n-grams of itself and of its neighbours in the same text, and its letter case."""
        from scipy.sparse import csr_array, hstack

        # Index 0 is the empty string, which is the neighbour at each end of a text.
        vocabulary = {string: index for index, string in enumerate(dict.fromkeys(["", *tokens.strings]))}
        indices = np.array([vocabulary[string] for string in tokens.strings], dtype=np.intp)
        is_first = np.diff(tokens.text_indices, prepend=-1) != 0
        previous_indices = np.where(is_first, 0, np.roll(indices, 1))
        next_indices = np.roll(np.where(is_first, 0, indices), -1)
        ngrams = self.vectorizer.transform(list(vocabulary))
        shapes = csr_array(
            [[string.istitle(), string.isupper(), string.isdigit()] for string in vocabulary], dtype=float
        )
        neighbours = [NEIGHBOUR_WEIGHT * ngrams[rows] for rows in (previous_indices, next_indices)]
        return hstack([ngrams[indices], *neighbours, shapes[indices]], format="csr")


def _get_label(span: Span) -> str:
    return span[2] if len(span) == 3 else NO_LABEL


def _sum_character_f1(
    tokens: Tokens, expected: NDArray[np.bool], predicted: NDArray[np.bool], is_included: NDArray[np.bool]
) -> float:
    """Return the sum over texts of the F1 of the characters in the included tokens. A text with none counts as 1."""
    lengths = (tokens.ends - tokens.starts) * is_included
    overlaps = np.bincount(tokens.text_indices, lengths * (expected & predicted))
    totals = np.bincount(tokens.text_indices, lengths * expected + lengths * predicted)
    return float(np.where(totals > 0, 2 * overlaps / np.maximum(totals, 1), 1.0).sum())
