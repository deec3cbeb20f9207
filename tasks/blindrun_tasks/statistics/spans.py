"""The metrics of span extraction."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blindrun_tasks.statistics.intervals import MetricResult, compute_ratio
from blindrun_tasks.statistics.means import compute_mean
from blindrun_tasks.statistics.multilabel import compute_pooled_f1
from blindrun_tasks.statistics.slicing import Slicing


class MatchCounts(NamedTuple):
    """The number of characters, or of spans, in each item."""

    correct: np.ndarray
    predicted: np.ndarray
    support: np.ndarray


class SpanMatches(NamedTuple):
    """How a run's spans match the true ones. It does not depend on the slicing."""

    characters: MatchCounts
    spans: MatchCounts


@dataclass(frozen=True)
class SpanSample:
    """A run's matches, from `match_spans`, with one slicing."""

    slicing: Slicing
    matches: SpanMatches


def match_spans(truth: np.ndarray, predicted: np.ndarray, item_count: int) -> SpanMatches:
    """Match `predicted` against `truth`. Each is an integer array with a row for each span, in any order.

    A row is the item's index, the start, the exclusive end and the label's index, which is any constant if spans
    have no labels. Characters match whatever their label, and count once however many spans cover them. Spans match
    if their rows are equal. A repeated span counts once, and an empty one not at all.
    """
    truth, predicted = (_remove_redundant_spans(spans) for spans in (truth, predicted))
    union = _remove_redundant_spans(np.concatenate([truth, predicted]))

    def count_matches(counts: list[np.ndarray]) -> MatchCounts:
        return MatchCounts(counts[0] + counts[1] - counts[2], counts[0], counts[1])

    return SpanMatches(
        count_matches([_count_characters(spans, item_count) for spans in (predicted, truth, union)]),
        count_matches([np.bincount(spans[:, 0], minlength=item_count) for spans in (predicted, truth, union)]),
    )


def compute_char_f1(sample: SpanSample) -> MetricResult:
    """Return the mean over items of the F1 of their character offsets, as in SemEval-2021 Task 5."""
    return compute_mean(sample.slicing, compute_item_f1(sample.matches.characters), (0, 1))


def compute_span_f1(sample: SpanSample) -> MetricResult:
    """Return the micro F1 of exactly matching spans, which is undefined where no span is true or predicted."""
    return compute_pooled_f1(sample.slicing, *sample.matches.spans)


def compute_item_f1(counts: MatchCounts) -> np.ndarray:
    """Return each item's F1, which is 1 if both its truth and its prediction are empty."""
    return np.clip(compute_ratio(2 * counts.correct, counts.predicted + counts.support, default=1), 0, 1)


def _remove_redundant_spans(spans: np.ndarray) -> np.ndarray:
    """Return the distinct non-empty rows of `spans`, sorted."""
    spans = np.asarray(spans, np.int64).reshape(-1, 4)
    spans = spans[spans[:, 2] > spans[:, 1]]
    spans = spans[np.lexsort(spans.T[::-1])]
    return spans[np.diff(spans, axis=0, prepend=-1).any(axis=1)]


def _count_characters(spans: np.ndarray, item_count: int) -> np.ndarray:
    """Return the number of characters that `spans` cover in each item, in time independent of their lengths."""
    items, offsets = spans[:, 0].repeat(2), spans[:, 1:3].ravel()
    order = np.lexsort((offsets, items))
    is_covered = np.cumsum(1 - 2 * (order % 2))[:-1] > 0  # Starts have even indices, and ends odd ones.
    return np.bincount(items[:-1], np.diff(offsets[order]) * is_covered, minlength=item_count)
