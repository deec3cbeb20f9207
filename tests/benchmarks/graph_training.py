"""Our graph networks against the plain torch-geometric recipe, from the same weights for the same steps.

The recipe has dense features and an edge list, and normalises on every pass. Ours is timed with its preparation.
"""

import numpy as np
import torch
from torch.nn import functional

from blindrun_baselines.classical.features import Tfidf
from blindrun_baselines.graphs.adjacency import build_similarity_graph, sample_non_edges
from blindrun_baselines.graphs.layers import Graph
from blindrun_baselines.graphs.networks import GraphEncoder, HagnnNetwork, compute_reconstruction_loss
from blindrun_baselines.graphs.sparse import SparseMatrix
from blindrun_baselines.neural.hardware import get_device, use_seed
from tests.benchmarks.measurements import Measurement
from tests.benchmarks.neural_setup import describe_hardware, sample_texts, time_call
from tests.support.reference_graphs import (
    ReferenceGraph,
    build_edge_list,
    compute_reference_reconstruction_loss,
    create_reference_network,
)

SIZES = {600: 60, 4000: 8}  # {text count: step count}
MAX_BYTES = 2 << 30


def run_benchmark():
    texts, labels, origin = sample_texts("xhate999", max(SIZES))
    for text_count, step_count in SIZES.items():
        tfidf = Tfidf("word", 1, 1, min_count=2, sublinear_tf=True, dtype=np.float32).fit_transform(texts[:text_count])
        adjacency = build_similarity_graph(tfidf, 0.07)
        dense = np.random.default_rng(0).normal(size=(text_count, 512)).astype(np.float32) / 512**0.5
        targets = torch.as_tensor(np.unique(labels[:text_count], return_inverse=True)[1], device=get_device())
        cases = [
            *((model, "TF-IDF", tfidf) for model in ("gcn", "transformer", "sage", "gae")),
            ("gcn", "dense", dense),
        ]
        for model, kind, features in cases:
            if model == "sage" and adjacency.nnz * features.shape[1] * 4 > MAX_BYTES:
                continue  # the recipe copies a whole row of features for each edge
            training_arguments = (model, features, adjacency, targets)
            for is_reference in (True, False):
                _train_network(*training_arguments, 1, is_reference)
            (reference_s, reference_output), (actual_s, output) = (
                time_call(_train_network, *training_arguments, step_count, is_reference) for is_reference in (1, 0)
            )
            note = (
                f"{reference_s:.2f} s / {actual_s:.2f} s; {adjacency.nnz:,} edges, {origin}; outputs differ by "
                f"{(output - reference_output).norm() / reference_output.norm():.1e}; {describe_hardware()}"
            )
            title = f"Graph training, {model}, {kind}, {text_count:,} texts: plain / ours"
            yield Measurement(title, reference_s / actual_s, "x", at_least=2, note=note)


def _train_network(model, features, adjacency, targets, step_count, is_reference):
    with use_seed(0):
        if model == "gae":
            network = GraphEncoder(features.shape[1], 32, 16)
        else:
            network = HagnnNetwork(features.shape[1], 2, layer=model, hidden_size=32, dropout=0)
    network = (create_reference_network(network) if is_reference else network).to(get_device())
    graph, all_nodes = (ReferenceGraph if is_reference else Graph)(features, adjacency), slice(None)
    if model == "gae":
        non_edges = (build_edge_list if is_reference else SparseMatrix)(
            sample_non_edges(adjacency, adjacency.nnz, np.random.default_rng(0))
        )
        compute_loss = compute_reference_reconstruction_loss if is_reference else compute_reconstruction_loss
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, fused=True)
    for _ in range(step_count):
        if model == "gae":
            loss = compute_loss(network.embed(graph, all_nodes), graph.edges, non_edges)
        else:
            loss = functional.cross_entropy(network(graph, all_nodes), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    with torch.no_grad():
        return network.embed(graph, all_nodes) if model == "gae" else network(graph, all_nodes).softmax(1)
