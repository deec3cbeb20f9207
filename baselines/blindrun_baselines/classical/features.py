"""Text features without torch: tokenisation, TF-IDF, word indices, and means over an author's posts."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.texts import get_posts

Matrix = Any  # a NumPy array or a SciPy sparse matrix, with a row for each text

# A run of anything but spaces, punctuation and emoji, or one such mark. `\w+` would cut Hindi words at each vowel sign.
TOKEN_PATTERN = r"[^\s!-/:-@\[-`{-~¡¿«»،؟।\u2000-\u2bff\u3000-\u303f\U0001f000-\U0001faff]+|\S"

TEXTS_PER_COUNT = 100


def limit_min_count(min_count: int, text_count: int) -> int:
    """Return `min_count`, lowered for a small `text_count`, where few words would reach it."""
    return min(min_count, 1 + text_count // TEXTS_PER_COUNT)


class Tfidf:
    """TF-IDF for training sets of any size. A small one lowers `min_count`; no n-gram gives one zero column."""

    def __init__(self, analyzer: str, min_n: int, max_n: int, *, min_count: int = 1, **settings: Any) -> None:
        self.min_count = min_count
        self.settings = settings | {"analyzer": analyzer, "ngram_range": (min_n, max_n)}
        if analyzer == "word":
            self.settings["token_pattern"] = TOKEN_PATTERN

    def fit_transform(self, texts: Sequence[str]) -> Matrix:
        from sklearn.feature_extraction.text import TfidfVectorizer

        min_count = limit_min_count(self.min_count, len(texts))
        self.vectorizer: Any = TfidfVectorizer(min_df=min_count, **self.settings)
        try:
            return self.vectorizer.fit_transform(texts)
        except ValueError:  # an empty vocabulary
            self.vectorizer = None
            return self.transform(texts)

    def transform(self, texts: Sequence[str]) -> Matrix:
        from scipy.sparse import csr_matrix

        return self.vectorizer.transform(texts) if self.vectorizer else csr_matrix((len(texts), 1))


class WordIndex:
    """Maps the `max_size` most frequent words to indices from 2. 0 is padding, and 1 an unknown word."""

    def __init__(self, texts: Iterable[Sequence[str]], max_size: int, min_count: int = 1) -> None:
        counts = Counter(word for words in texts for word in words).most_common(max_size)
        self.indices = {word: index for index, (word, count) in enumerate(counts, 2) if count >= min_count}

    def add_words(self, words: Iterable[str]) -> None:
        for word in words:
            self.indices.setdefault(word, len(self))

    def __len__(self) -> int:
        return len(self.indices) + 2

    def __call__(self, words: Sequence[str]) -> NDArray[np.int64]:
        return np.array([self.indices.get(word, 1) for word in words] or [0], dtype=np.int64)


def flatten_posts(texts: Sequence[str]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the posts of all `texts` in one list, and each text's post count. A text without `posts` is one post."""
    feeds = [get_posts(text) for text in texts]
    return [post for feed in feeds for post in feed], np.array([len(feed) for feed in feeds])


def average_by_text(values: NDArray[Any], counts: NDArray[np.intp]) -> NDArray[Any]:
    """Return the mean of `values` over each text's consecutive rows, given each text's row count in `counts`."""
    return np.add.reduceat(values, counts.cumsum() - counts) / counts[:, None].astype(values.dtype)


def average_over_posts(texts: Sequence[str], embed_posts: Callable[[list[str]], NDArray[Any]]) -> NDArray[Any]:
    """Return for each of `texts` the mean of the vectors that `embed_posts` gives for its posts."""
    posts, counts = flatten_posts(texts)
    return average_by_text(embed_posts(posts), counts)


def compute_total_variance(features: Matrix) -> float:
    """Return the mean squared distance of the rows of `features` from their mean: exactly 0 if all rows are equal."""
    if isinstance(features, np.ndarray):
        return float(features.var(axis=0, dtype=np.float64).sum()) if np.ptp(features, axis=0).any() else 0.0
    from sklearn.utils.sparsefuncs import mean_variance_axis

    varying_column_count = (features.max(axis=0) != features.min(axis=0)).nnz
    return float(mean_variance_axis(features, axis=0)[1].sum()) if varying_column_count else 0.0
