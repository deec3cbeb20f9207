"""A generated table of labelled texts, whose word frequencies follow Zipf's law."""

import csv

import numpy as np

VOCABULARY_SIZE, LANGUAGES = 30_000, ("de", "en", "hr", "ru", "sq", "tr")


def write_table(path, row_count, *, seed=0):
    rng, word_weights = np.random.default_rng(seed), 1 / np.arange(1, VOCABULARY_SIZE + 1)
    labels = rng.integers(2, size=row_count)
    word_indices = rng.choice(VOCABULARY_SIZE, (row_count, 22), p=word_weights / word_weights.sum())
    word_indices[:, 0] = 100 + 50 * labels + rng.integers(70, size=row_count)
    vocabulary = np.array(
        ["".join("abcdefghij"[int(digit)] for digit in str(number)) + "en" for number in range(VOCABULARY_SIZE)]
    )
    with path.open("w", newline="") as file:
        texts, names = map(" ".join, vocabulary[word_indices].tolist()), np.array(["other", "hateful"])[labels]
        csv.writer(file).writerows(
            [("text", "label", "lang"), *zip(texts, names, rng.choice(LANGUAGES, row_count), strict=True)]
        )
