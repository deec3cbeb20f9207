import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array

from blindrun_baselines.graphs import adjacency
from blindrun_baselines.graphs.adjacency import build_retweet_graph, build_similarity_graph, sample_non_edges
from blindrun_baselines.texts import Edge


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 40), st.floats(0, 1), st.integers(1, 45), st.sampled_from([np.asarray, csr_array]))
def test_blockwise_graph_matches_full_product(node_count, threshold, max_neighbours, to_matrix):
    features = np.random.default_rng(node_count).normal(size=(node_count, 5))
    products = features @ features.T * (1 - np.eye(node_count))
    is_edge = (products > threshold) & ((-products).argsort().argsort() < max_neighbours)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(adjacency, "BLOCK_ROWS", 7)
        actual = build_similarity_graph(to_matrix(features), threshold, max_neighbours)
    np.testing.assert_allclose(actual.toarray(), products * (is_edge | is_edge.T), rtol=1e-6)


def test_similar_texts_use_less_memory_than_dense_matrix():
    node_count = 4000
    features = np.random.default_rng(0).uniform(size=(node_count, 4)).astype(np.float32)
    tracemalloc.start()
    graph = build_similarity_graph(features, 0, 20)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 20 * node_count <= graph.nnz <= 40 * node_count
    assert peak_bytes < node_count * node_count


def test_default_neighbour_limit_decreases_with_node_count():
    assert [adjacency.get_default_max_neighbours(node_count) for node_count in (1000, 50_000, 10**6)] == [2000, 40, 20]


def test_retweet_graph_sums_counts_and_drops_self_loops():
    edges = [Edge("a", "b", 2), Edge("a", "b", 1), Edge("b", "a", 5), Edge("c", "c")]
    node_indices = {"a": 0, "b": 1, "c": 2}
    assert build_retweet_graph(edges, node_indices, directed=True).toarray().tolist() == [
        [0, 5, 0],
        [3, 0, 0],
        [0, 0, 0],
    ]
    assert build_retweet_graph(edges, node_indices, directed=False).toarray().tolist() == [
        [0, 8, 0],
        [8, 0, 0],
        [0, 0, 0],
    ]
    assert build_retweet_graph([], node_indices, directed=False).nnz == 0


def test_non_edges_are_neither_edges_nor_loops():
    graph = build_similarity_graph(np.random.default_rng(0).normal(size=(20, 3)), 0.2)
    negative_edges = sample_non_edges(graph, 10_000, np.random.default_rng(0)).toarray()
    assert (negative_edges == ((graph.toarray() == 0) & ~np.eye(20, dtype=bool))).all()
