"""Adjacency matrices of text similarity graphs and retweet graphs, and negative sampling of edges."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array, csr_array, issparse, vstack

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.texts import Edge

BLOCK_ROWS = 256
EDGE_BUDGET = 2_000_000
MIN_NEIGHBOURS = 20


def get_default_max_neighbours(node_count: int) -> int:
    """Return the default maximum number of neighbours that a node selects in a graph of `node_count` nodes."""
    return max(MIN_NEIGHBOURS, EDGE_BUDGET // node_count)


def build_similarity_graph(features: Matrix, threshold: float, max_neighbours: int = 0) -> csr_array:
    """Return the symmetric adjacency matrix of the rows of `features`, weighted by inner product.

    Two rows are joined if their product exceeds `threshold` and either is among the other's `max_neighbours` nearest. 0
    selects the default limit.
    """
    node_count = features.shape[0]
    limit, blocks = max_neighbours or get_default_max_neighbours(node_count), []
    for start in range(0, node_count, BLOCK_ROWS):
        rows = features[start : start + BLOCK_ROWS]
        products = np.ascontiguousarray((features @ rows.T.toarray("C")).T) if issparse(rows) else rows @ features.T
        np.fill_diagonal(products[:, start:], 0)
        is_edge = products > threshold
        for row in np.flatnonzero(np.count_nonzero(is_edge, axis=1) > limit):
            columns = np.flatnonzero(is_edge[row])
            is_edge[row, columns[np.argpartition(products[row, columns], -limit)[:-limit]]] = False
        indices = np.divmod(np.flatnonzero(is_edge), node_count)
        blocks.append(csr_array((products[indices], indices), shape=is_edge.shape, dtype=np.float32))
    directed_adjacency = vstack(blocks, format="csr")
    return directed_adjacency.maximum(directed_adjacency.T)


def build_retweet_graph(edges: Sequence[Edge], node_indices: Mapping[str, int], *, directed: bool) -> csr_array:
    """Return the adjacency matrix of `edges`, in which row i has the counts of the edges into node i.

    `node_indices` maps user ids to rows. Unless `directed`, each edge also counts in reverse.
    """
    endpoints = np.array(
        [(node_indices[edge.target], node_indices[edge.source]) for edge in edges], dtype=np.intp
    ).reshape(-1, 2)
    counts = np.array([edge.count for edge in edges], dtype=np.float32)
    is_not_loop = endpoints[:, 0] != endpoints[:, 1]  # the convolution adds its own self-loops
    adjacency = coo_array(
        (counts[is_not_loop], tuple(endpoints[is_not_loop].T)), shape=(len(node_indices), len(node_indices))
    ).tocsr()
    return adjacency if directed else adjacency + adjacency.T


def sample_non_edges(adjacency: csr_array, count: int, rng: np.random.Generator) -> csr_array:
    """Draw `count` random node pairs, and return those that are neither an edge of `adjacency` nor a self-loop."""
    pairs = rng.integers(adjacency.shape[0], size=(2, count), dtype=np.int32)
    pairs = pairs[:, pairs[0] != pairs[1]]
    sampled = coo_array((np.ones(pairs.shape[1], bool), tuple(pairs)), shape=adjacency.shape).tocsr()
    return sampled > adjacency.astype(bool)
