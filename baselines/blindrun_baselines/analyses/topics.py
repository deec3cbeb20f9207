"""LDA topics of the posts (Finogeev et al. §3)."""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
from sklearn.decomposition import LatentDirichletAllocation
from sklearn.feature_extraction.text import CountVectorizer

from blindrun_baselines.analyses.sample import (
    MIN_SAMPLE_SIZE,
    draw_scatter_plot,
    project_with_tsne,
    sample_training_examples,
)
from blindrun_baselines.classical.features import flatten_posts
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reporting.results import StudyResult
from blindrun_tasks.keywords.matching import tokenise_text
from blindrun_tasks.keywords.vocabulary import Vocabulary
from blindrun_tasks.spec.bundle_layout import Bundle

TOP_WORD_COUNT = 10
MAX_TOPIC_COUNT, MAX_VOCABULARY_SIZE, MAX_POINT_COUNT = 100, 10_000, 2000


def analyse_topics(
    bundle: Bundle, *, topics: int = 10, part: str | None = None, limit: int = 10_000, seed: int = 0
) -> StudyResult:
    """Fit LDA to up to `limit` training posts. Each post of an author is a document, with the author's label."""
    if not 2 <= topics <= MAX_TOPIC_COUNT:
        raise BaselineError(f"topics must be from 2 to {MAX_TOPIC_COUNT}; got {topics}.")
    title, examples = sample_training_examples(bundle, part, limit, seed)
    posts, post_counts = flatten_posts([example.text for example in examples])
    sampled_indices = np.random.default_rng(seed).permutation(len(posts))[:limit]
    tokens = [tokenise_text(posts[index]) for index in sampled_indices]
    frequency = Counter(chain.from_iterable(tokens))
    vocabulary = Vocabulary.detect_language(frequency)
    words = [word for word, count in frequency.most_common() if count > 1 and vocabulary.get_word_classes(word)][
        :MAX_VOCABULARY_SIZE
    ]
    counts = CountVectorizer(analyzer=list, vocabulary=words or ["-"]).transform(tokens)
    if (has_words := np.diff(counts.indptr) > 0).sum() < MIN_SAMPLE_SIZE:
        raise BaselineError(f"Topics need at least {MIN_SAMPLE_SIZE} texts with words that recur.")
    labels = np.repeat([example.label for example in examples], post_counts)[sampled_indices][has_words]
    model = LatentDirichletAllocation(topics, random_state=seed)
    topic_weights = model.fit_transform(counts[has_words])
    top_words = [[words[index] for index in np.argsort(-weights)[:TOP_WORD_COUNT]] for weights in model.components_]
    table = [
        {"topic": topic + 1, "words": ", ".join(top_words[topic]), "share": float(topic_weights[:, topic].mean())}
        | {f"of {label}": float(topic_weights[labels == label, topic].mean()) for label in np.unique(labels)}
        for topic in range(topics)
    ]

    def draw_figure(figure: Any) -> None:
        names = np.array([f"{topic + 1:>2} {', '.join(top[:3])}" for topic, top in enumerate(top_words)])
        plotted_weights = topic_weights[:MAX_POINT_COUNT]
        draw_scatter_plot(
            figure.subplots(),
            project_with_tsne(plotted_weights, seed),
            names[plotted_weights.argmax(axis=1)],
            "Posts by their main topic",
        )

    note = (
        f"{len(topic_weights):,} posts of {title}. "
        "A share is a topic's mean weight, in all posts and in those of each label."
    )
    return StudyResult(note, {"topics": table}, draw_figure, size=(9, 6))
