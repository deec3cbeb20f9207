"""Sampling of training texts for an analysis, and their t-SNE projection and scatter plot."""

from typing import Any

import numpy as np

from blindrun_baselines import runner
from blindrun_baselines.classical.features import Matrix, compute_total_variance
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.files import Example
from blindrun_tasks.spec.bundle_layout import Bundle

MIN_SAMPLE_SIZE = 10
MAX_DIMENSIONS = 50


def sample_training_examples(bundle: Bundle, part: str | None, limit: int, seed: int) -> tuple[str, list[Example]]:
    """Return a title and up to `limit` random training examples of `part`, a track or a profiling language.

    The default is the first part.
    """
    parts = runner.read_training_examples(bundle.train_dir)
    name = next((name for name in parts if part is None or str(name).casefold() == part.casefold()), "")
    if name not in parts:
        raise BaselineError(f"There is no track or language {part!r}. Choose from {[*filter(None, parts)]}.")
    examples = parts[name]
    if min(limit, len(examples)) < MIN_SAMPLE_SIZE:
        raise BaselineError(f"An analysis needs at least {MIN_SAMPLE_SIZE} texts; got {min(limit, len(examples))}.")
    indices = np.sort(np.random.default_rng(seed).permutation(len(examples))[:limit])
    return ", ".join(filter(None, [bundle.spec.title, name])), [examples[index] for index in indices]


def project_with_tsne(vectors: Matrix, seed: int) -> np.ndarray:
    """Return the two-dimensional t-SNE projection of `vectors`."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.manifold import TSNE

    if not compute_total_variance(vectors):
        return np.zeros((vectors.shape[0], 2))
    if vectors.shape[1] > MAX_DIMENSIONS:
        vectors = TruncatedSVD(MAX_DIMENSIONS, random_state=seed).fit_transform(vectors)
    dense = vectors if isinstance(vectors, np.ndarray) else vectors.toarray()
    initialisation = "pca" if dense.shape[1] > 1 else "random"
    return TSNE(perplexity=min(30, (len(dense) - 1) / 3), init=initialisation, random_state=seed).fit_transform(dense)


def draw_scatter_plot(axes: Any, points: np.ndarray, names: np.ndarray, title: str) -> None:
    for name in np.unique(names):
        axes.scatter(*points[names == name].T, s=9, alpha=0.7, linewidths=0, label=f" {name}")
    axes.set(title=title, xticks=[], yticks=[])
    axes.legend(frameon=False, markerscale=2, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
