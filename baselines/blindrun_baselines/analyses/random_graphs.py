"""Comparison of a network with four random-graph models, by classifying its subgraphs (thesis §7.4.2.4)."""

import warnings
from itertools import combinations

import networkx as nx
import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from blindrun_baselines.analyses.network_measures import compute_graph_statistics

SUBGRAPH_COUNT, SUBGRAPH_NODE_COUNT = 100, 100
REWIRING_PROBABILITY = 0.1


def generate_random_graphs(graph: nx.Graph, rng: np.random.Generator) -> dict[str, nx.Graph]:
    """Return a random graph of each model, with the node count of `graph`.

    Two models accept only an integer degree, so each graph is thinned to the edge count of `graph`.
    """
    node_count, edge_count, seed = len(graph), graph.number_of_edges(), int(rng.integers(2**31))
    edges_per_node = min(max(1, -(-edge_count // node_count)), (node_count - 1) // 2)
    models = {
        "Erdős-Rényi": nx.gnm_random_graph(node_count, edge_count, seed),
        "Barabási-Albert": nx.barabasi_albert_graph(node_count, edges_per_node, seed),
        "Chung-Lu": nx.expected_degree_graph([degree for _, degree in graph.degree], seed, selfloops=False),
        "Watts-Strogatz": nx.watts_strogatz_graph(node_count, 2 * edges_per_node, REWIRING_PROBABILITY, seed),
    }
    for model in models.values():
        model_edges = list(model.edges)
        model.remove_edges_from(model_edges[index] for index in rng.permutation(len(model_edges))[edge_count:])
    return models


def compare_with_random_graphs(graph: nx.Graph, rng: np.random.Generator) -> dict[tuple[str, str], float]:
    """Return, for each pair of models, the mean probability that a subgraph of `graph` is from the first.

    The probabilities come from a classifier of the two models' subgraphs.
    """
    undirected = nx.Graph(graph)
    undirected.remove_edges_from(list(nx.selfloop_edges(undirected)))
    graph_features, probabilities = _compute_subgraph_features(undirected, rng), {}
    samples = {
        name: _compute_subgraph_features(model, rng) for name, model in generate_random_graphs(undirected, rng).items()
    }
    for first, second in combinations(samples, 2):
        network = MLPClassifier((32,), alpha=1, solver="lbfgs", random_state=int(rng.integers(2**31)))
        classifier = make_pipeline(StandardScaler(), network)
        with warnings.catch_warnings(action="ignore"):  # convergence warnings
            classifier.fit(np.vstack([samples[first], samples[second]]), np.repeat([1, 0], SUBGRAPH_COUNT))
        probabilities[first, second] = float(classifier.predict_proba(graph_features)[:, 1].mean())
        probabilities[second, first] = 1 - probabilities[first, second]
    return probabilities


def _compute_subgraph_features(graph: nx.Graph, rng: np.random.Generator) -> np.ndarray:
    """Return the statistics of `SUBGRAPH_COUNT` random subgraphs of `graph`, one per row."""
    nodes = list(graph)
    subgraphs = (_sample_subgraph(graph, nodes, rng) for _ in range(SUBGRAPH_COUNT))
    return np.array([[value or 0 for value in compute_graph_statistics(subgraph).values()] for subgraph in subgraphs])


def _sample_subgraph(graph: nx.Graph, nodes: list[int], rng: np.random.Generator) -> nx.Graph:
    """Return a subgraph grown breadth first from a random node, and from another whenever a component is exhausted."""
    size, selected_nodes = min(SUBGRAPH_NODE_COUNT, len(nodes) // 2), dict[int, None]()
    while len(selected_nodes) < size:
        selected_nodes[start := nodes[rng.integers(len(nodes))]] = None
        for _, node in nx.bfs_edges(graph, start):
            if len(selected_nodes) == size:
                break
            selected_nodes[node] = None
    return graph.subgraph(selected_nodes).copy()
