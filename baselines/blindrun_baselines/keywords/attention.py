"""Keywords from a fine-tuned transformer's attention (thesis §2.4)."""

from collections.abc import Container, Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array

from blindrun_baselines.keywords.subwords import align_words
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.neural.transformer import Transformer

EPSILON = 0.1  # scales all edges equally, so no ranking depends on it
CHUNK_SIZE = 2000
MAX_ITERATIONS = 5000


def build_attention_graph(
    network: Transformer, texts: Sequence[str], is_positive: Sequence[bool], stop_words: Container[str]
) -> tuple[list[str], csr_array]:
    """Return the words and their adjacency matrix: attention in positive texts minus that in the others, clipped at 0.

    A word is represented by its first token.
    """
    word_indices: dict[str, int] = {}
    adjacency = csr_array((0, 0))
    for start in range(0, len(texts), CHUNK_SIZE):
        chunk, signs = texts[start : start + CHUNK_SIZE], np.where(is_positive[start : start + CHUNK_SIZE], 1, -1)
        sources, targets, weights = [], [], []
        for words, attention, sign in zip(
            align_words(network, chunk), _compute_attention(network, chunk), signs, strict=True
        ):
            occurrences = [
                (word_indices.setdefault(word, len(word_indices)), token_positions[0])
                for word, token_positions in words
                if word not in stop_words
            ]
            nodes, positions = np.array(occurrences, dtype=np.intp).reshape(-1, 2).T
            sources.append(nodes.repeat(len(nodes)))
            targets.append(np.tile(nodes, len(nodes)))
            weights.append(
                (sign * EPSILON * attention[np.ix_(positions, positions)] * (nodes[:, None] != nodes)).ravel()
            )
        adjacency.resize((len(word_indices), len(word_indices)))
        adjacency += coo_array(
            (np.concatenate(weights), (np.concatenate(sources), np.concatenate(targets))), adjacency.shape
        )
    return list(word_indices), adjacency.multiply(adjacency > 0).tocsr()


def compute_centralities(graph: csr_array, measure: str) -> np.ndarray:
    """Return each node's centrality. `measure` is eigenvector, degree, in-degree or out-degree."""
    if measure != "eigenvector":
        edges = (graph > 0).astype(float)
        degrees = edges.sum(axis=1) * (measure != "in-degree") + edges.sum(axis=0) * (measure != "out-degree")
        return degrees / max(1, graph.shape[0] - 1)
    # Power iteration. A corpus's graph is disconnected, and networkx's solvers reject such a graph or do not converge.
    values = np.ones(graph.shape[0])
    for _ in range(MAX_ITERATIONS):
        previous, values = values, _normalise_vector(values + _normalise_vector(graph @ values))
        if np.allclose(previous, values, rtol=0, atol=1e-10):
            break
    return values * (graph.sum(axis=1) > 0)


def _normalise_vector(values: np.ndarray) -> np.ndarray:
    return values / (np.linalg.norm(values) or 1)


def _compute_attention(network: Transformer, texts: Sequence[str]) -> list[np.ndarray]:
    tokens = network.tokenise(texts)
    lengths = [len(row) for row in tokens]
    attentions = run_inference(
        network, lambda rows: network.compute_last_attention(tokens, rows), lengths, title="Computing attention"
    )
    return [attention.numpy() for attention in attentions]
