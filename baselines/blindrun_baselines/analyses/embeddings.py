"""t-SNE of a graph system's input vectors and learnt embeddings (thesis ch. 4-5, Finogeev et al. §3)."""

from typing import Any

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

from blindrun_baselines import files, runner
from blindrun_baselines.analyses.sample import (
    MIN_SAMPLE_SIZE,
    draw_scatter_plot,
    project_with_tsne,
    sample_training_examples,
)
from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.classical.holdout import assign_group_ids, create_holdout_mask
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reporting.results import StudyResult
from blindrun_baselines.systems.graph_base import GraphSystem
from blindrun_tasks.spec.bundle_layout import Bundle

HOLDOUT_FRACTION = 0.5
NEIGHBOUR_COUNT = 5


def analyse_embeddings(
    bundle: Bundle, system: GraphSystem, *, part: str | None = None, limit: int = 2000
) -> StudyResult:
    """Train `system` on half of up to `limit` texts, and return a t-SNE and separation scores of the other half.

    Training texts are not plotted, since the system separates those whatever it learns.
    """
    if bundle.spec.kind not in system.kinds:
        raise BaselineError(f"This system does not support {bundle.spec.kind} tasks. Choose another with --system.")
    title, examples = sample_training_examples(bundle, part, limit, system.seed)
    texts = np.array([example.text for example in examples], object)
    labels = np.array([example.label for example in examples])
    is_held_out = create_holdout_mask(
        assign_group_ids(list(texts)), np.unique(labels, return_inverse=True)[1], HOLDOUT_FRACTION, system.seed
    )
    if is_held_out.sum() < MIN_SAMPLE_SIZE or not 1 < len(set(labels[is_held_out])) < is_held_out.sum():
        raise BaselineError(f"This analysis needs {2 * MIN_SAMPLE_SIZE} distinct texts or more, and two labels.")
    system = runner.configure_for_task(system, bundle.train_dir, None, None)
    system.observe(held_out_texts := list(texts[is_held_out]), files.read_edges(bundle.train_dir))
    system.fit(list(texts[~is_held_out]), labels[~is_held_out].tolist())
    vectors, labels = (
        {"input": system.get_input_vectors(held_out_texts), "learnt": system.embed(held_out_texts)},
        labels[is_held_out],
    )
    points = {name: project_with_tsne(matrix, system.seed) for name, matrix in vectors.items()}

    def draw_figure(figure: Any) -> None:
        for axes, name in zip(figure.subplots(1, 2), points, strict=True):
            draw_scatter_plot(axes, points[name], labels, f"{name.capitalize()} vectors")

    note = (
        f"{len(held_out_texts):,} texts of {title}, whose labels the system did not see. Both measures precede t-SNE. "
        f"The agreement is the fraction of a text's {NEIGHBOUR_COUNT} nearest neighbours with its label; "
        f"by chance it is {((np.unique(labels, return_counts=True)[1] / len(labels)) ** 2).sum():.3f}."
    )
    rows = [
        {"vectors": name, "id": getattr(text, "id", ""), "label": str(label), "x": x, "y": y}
        for name in points
        for text, label, (x, y) in zip(held_out_texts, labels, points[name].tolist(), strict=True)
    ]
    table = [{"vectors": name} | _measure_separation(matrix, labels) for name, matrix in vectors.items()]
    return StudyResult(note, {"separation": table}, draw_figure, details={"points": rows})


def _measure_separation(vectors: Matrix, labels: np.ndarray) -> dict[str, Any]:
    nearest = NearestNeighbors(n_neighbors=NEIGHBOUR_COUNT, metric="cosine").fit(vectors).kneighbors()[1]
    return {
        "dimensions": vectors.shape[1],
        "silhouette": float(silhouette_score(vectors, labels, metric="cosine")),
        "agreement": float((labels[nearest] == labels[:, None]).mean()),
    }
