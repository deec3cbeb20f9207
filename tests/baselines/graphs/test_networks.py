import math
from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from tests.support.graph_systems import HAS_TORCH_GEOMETRIC, SKIP_REASON

if not HAS_TORCH_GEOMETRIC:
    pytest.skip(SKIP_REASON, allow_module_level=True)

from blindrun_baselines.graphs import networks
from blindrun_baselines.graphs.adjacency import sample_non_edges
from blindrun_baselines.graphs.layers import Graph
from blindrun_baselines.graphs.networks import (
    GraphEncoder,
    HagnnNetwork,
    compute_reconstruction_loss,
    compute_similarity_penalty,
    train_graph_autoencoder,
)
from blindrun_baselines.graphs.sparse import SparseMatrix
from blindrun_baselines.neural.hardware import get_device, use_seed
from blindrun_baselines.neural.training import Schedule
from tests.support.reference_graphs import (
    ReferenceGraph,
    build_edge_list,
    compute_reference_reconstruction_loss,
    create_reference_network,
)

ALL_NODES = slice(None)


def generate_graph(node_count=30):
    """Return the features and the adjacency matrix of a weighted, directed graph with one isolated node."""
    rng = np.random.default_rng(0)
    weights = (
        rng.uniform(size=(node_count, node_count))
        * (rng.uniform(size=(node_count, node_count)) < 0.2)
        * (1 - np.eye(node_count))
    )
    weights[3] = weights[:, 3] = 0
    return rng.normal(size=(node_count, 9)) * (rng.uniform(size=(node_count, 9)) < 0.5), csr_array(
        weights.astype(np.float32)
    )


def assert_same_gradients(network, reference):
    expected_gradients = {name.replace(".layer", ""): weight.grad for name, weight in reference.named_parameters()}
    torch.testing.assert_close(
        {name: parameter.grad for name, parameter in network.named_parameters()},
        expected_gradients,
        atol=1e-4,
        rtol=1e-3,
    )


@pytest.mark.parametrize("layer", ["gcn", "transformer", "sage"])
@pytest.mark.parametrize("to_matrix", [np.asarray, csr_array])
def test_outputs_and_gradients_match_torch_geometric(layer, to_matrix):
    features, adjacency = generate_graph()
    with use_seed(0):
        network = HagnnNetwork(9, 3, layer=layer, hidden_size=8, dropout=0).to(get_device())
    reference = create_reference_network(network).to(get_device())
    outputs = (
        network(Graph(to_matrix(features), adjacency), ALL_NODES),
        reference(ReferenceGraph(features, adjacency), ALL_NODES),
    )
    torch.testing.assert_close(*outputs, atol=1e-4, rtol=1e-3)
    for output in outputs:
        output.sin().mean().backward()
    assert_same_gradients(network, reference)


def test_autoencoder_loss_and_gradients_match_torch_geometric():
    features, adjacency = generate_graph()
    negative_edges = sample_non_edges(adjacency, 200, np.random.default_rng(0))
    with use_seed(0):
        network = GraphEncoder(9, 8, 4).to(get_device())
    reference = create_reference_network(network).to(get_device())
    graph = Graph(features, adjacency)
    reference_graph = ReferenceGraph(features, adjacency)
    actual_loss = compute_reconstruction_loss(
        network.embed(graph, ALL_NODES), graph.edges, SparseMatrix(negative_edges)
    )
    expected_loss = compute_reference_reconstruction_loss(
        reference.embed(reference_graph, ALL_NODES), reference_graph.edges, build_edge_list(negative_edges)
    )
    torch.testing.assert_close(actual_loss, expected_loss)
    (actual_loss + expected_loss).backward()
    assert_same_gradients(network, reference)


def test_autoencoder_learns_edges():
    is_same_cluster = np.arange(30)[:, None] // 10 == np.arange(30) // 10
    graph = Graph(np.eye(30), csr_array((is_same_cluster & ~np.eye(30, dtype=bool)).astype(np.float32)))
    schedule = Schedule(epochs=60, batch_size=1, learning_rate=0.01, mixed_precision=False)
    vectors = (
        train_graph_autoencoder(graph, 16, 16, schedule, seed=0)
        .to(get_device())
        .embed(graph, ALL_NODES)
        .detach()
        .cpu()
        .numpy()
    )
    products = vectors @ vectors.T
    assert products[is_same_cluster].min() > products[~is_same_cluster].max()


def test_autoencoder_draws_new_negative_edges_at_each_step(monkeypatch):
    samples = []

    def record_sample(*arguments):
        samples.append(sample_non_edges(*arguments))
        return samples[-1]

    monkeypatch.setattr(networks, "sample_non_edges", record_sample)
    schedule = Schedule(epochs=2, batch_size=1, learning_rate=0.01, mixed_precision=False)
    train_graph_autoencoder(Graph(*generate_graph()), 4, 2, schedule, seed=0)
    first_sample, second_sample = samples
    assert (first_sample != second_sample).nnz


def test_similarity_penalty_matches_pairwise_formula():
    generator = torch.Generator().manual_seed(0)
    vectors, labels = torch.randn(12, 4, generator=generator), torch.randint(3, (12,), generator=generator)
    terms = [
        int(labels[i] != labels[j]) * (1 - math.log(1 + 1 - torch.cosine_similarity(vectors[i], vectors[j], dim=0)))
        for i, j in combinations(range(12), 2)
    ]
    vectors = vectors.to(get_device())
    assert float(compute_similarity_penalty(vectors, labels.numpy())) == pytest.approx(np.mean(terms), abs=1e-6)
    assert float(compute_similarity_penalty(vectors, np.zeros(12))) == 0


def test_similarity_penalty_is_estimated_from_limited_sample(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(2, (3000,), generator=generator)
    vectors = (torch.randn(3000, 4, generator=generator) + labels[:, None]).to(get_device()).requires_grad_()
    estimate = compute_similarity_penalty(vectors, labels.numpy())
    estimate.backward()
    assert vectors.grad.any(dim=1).sum() == networks.MAX_PENALTY_NODES
    monkeypatch.setattr(networks, "MAX_PENALTY_NODES", 3000)
    assert estimate.item() == pytest.approx(compute_similarity_penalty(vectors, labels.numpy()).item(), abs=0.01)
