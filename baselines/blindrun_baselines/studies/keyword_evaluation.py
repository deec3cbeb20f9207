"""Evaluation of keywords by BM25 retrieval, and the overlap of two keyword sets."""

from collections.abc import Collection, Sequence

import bm25s
import numpy as np

from blindrun_tasks.keywords.matching import has_keyword, tokenise_text
from blindrun_tasks.statistics.intervals import compute_wilson_interval


class RetrievalIndex:
    """A BM25 index of labelled texts, searched with all the keywords as one query."""

    def __init__(self, texts: Sequence[str], is_positive: Sequence[bool]) -> None:
        self.texts, self.is_positive = texts, np.array(is_positive)
        self.index = bm25s.BM25()
        self.index.index([tokenise_text(text) or ["."] for text in texts], show_progress=False)

    def retrieve_indices(self, keywords: Collection[str], depth: int) -> np.ndarray:
        """Return the indices of up to `depth` texts that match `keywords`, best first."""
        words = sorted({word for keyword in keywords for word in tokenise_text(keyword)} & self.index.vocab_dict.keys())
        scores = self.index.get_scores(words) if words else np.zeros(len(self.texts))
        top_indices = np.argsort(-scores, kind="stable")[:depth]
        return top_indices[scores[top_indices] > 0]

    def evaluate_keywords(self, keywords: Collection[str], depth: int) -> dict[str, float]:
        """Return precision and F at `depth`, and each class's keyword coverage. An unfilled rank counts as a miss."""
        hit_count = int(self.is_positive[self.retrieve_indices(keywords, depth)].sum())
        _, low, high = compute_wilson_interval(np.array(hit_count / depth), np.array(depth))
        keyword_flags = np.array(has_keyword(keywords, self.texts))
        return {
            f"P@{depth}": hit_count / depth,
            "low": float(low),
            "high": float(high),
            f"F@{depth}": 2 * hit_count / (depth + int(self.is_positive.sum())),
            "positives with a keyword": _compute_fraction(keyword_flags[self.is_positive]),
            "others with a keyword": _compute_fraction(keyword_flags[~self.is_positive]),
        }


def compute_overlap(keywords: Collection[str], other_keywords: Collection[str]) -> float:
    """Return the fraction of `keywords` that are in `other_keywords`."""
    return _compute_fraction(np.array([keyword in other_keywords for keyword in keywords]))


def _compute_fraction(flags: np.ndarray) -> float:
    return float(flags.mean()) if len(flags) else 0.0
