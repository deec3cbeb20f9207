"""The networks of gae, hagnn and user-gcn, and their losses."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from blindrun_baselines.graphs.adjacency import sample_non_edges
from blindrun_baselines.graphs.layers import LAYERS, Graph, GraphAttention, GraphConvolution, NodeNorm
from blindrun_baselines.graphs.sparse import SparseMatrix
from blindrun_baselines.neural.hardware import copy_to_device, use_seed
from blindrun_baselines.neural.layers import Dropout
from blindrun_baselines.neural.training import Schedule, train_network

MAX_PENALTY_NODES = 1024
MIN_NON_EDGES_PER_NODE = 20


class GraphEncoder(nn.Module):
    def __init__(self, feature_count: int, hidden_size: int, embedding_size: int) -> None:
        super().__init__()
        self.first_layer = GraphAttention(feature_count, hidden_size)
        self.second_layer = GraphConvolution(hidden_size, embedding_size)

    def embed(self, graph: Graph, nodes: Tensor | slice) -> Tensor:
        return self.second_layer(self.first_layer(graph.features, graph), graph).relu()[nodes]


class HagnnNetwork(nn.Module):
    def __init__(self, feature_count: int, class_count: int, *, layer: str, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.first_layer = LAYERS[layer](feature_count, hidden_size)
        self.second_layer = LAYERS[layer](hidden_size, hidden_size)
        self.first_activation = nn.Sequential(nn.ReLU(), NodeNorm(hidden_size), Dropout(dropout))
        self.second_activation = nn.Sequential(nn.ReLU(), NodeNorm(hidden_size))
        self.head = nn.Sequential(
            Dropout(dropout), nn.Linear(hidden_size, hidden_size), nn.Linear(hidden_size, class_count)
        )

    def embed(self, graph: Graph, nodes: Tensor | slice) -> Tensor:
        return self.second_activation(
            self.second_layer(self.first_activation(self.first_layer(graph.features, graph)), graph)
        )[nodes]

    def forward(self, graph: Graph, nodes: Tensor | slice) -> Tensor:
        return self.head(self.embed(graph, nodes))


class UserGcnNetwork(nn.Module):
    def __init__(self, feature_count: int, class_count: int, *, hidden_size: int, dropout: float) -> None:
        super().__init__()
        self.first_layer = GraphConvolution(feature_count, hidden_size)
        self.second_layer = GraphConvolution(hidden_size, class_count)
        self.dropout = Dropout(dropout)

    def embed(self, graph: Graph, nodes: Tensor | slice) -> Tensor:
        return self.first_layer(graph.features, graph).relu()[nodes]

    def forward(self, graph: Graph, nodes: Tensor | slice) -> Tensor:
        return self.second_layer(self.dropout(self.first_layer(graph.features, graph).relu()), graph)[nodes]


def compute_similarity_penalty(embeddings: Tensor, targets: NDArray[np.intp]) -> Tensor:
    """Return the mean over all pairs of `embeddings` of [their targets differ] · (1 - log(1 + cosine distance)).

    Only the first MAX_PENALTY_NODES rows are used. Rows are in random order, so the estimate is unbiased.
    """
    directions, targets = functional.normalize(embeddings[:MAX_PENALTY_NODES].float()), targets[:MAX_PENALTY_NODES]
    total = directions.new_zeros(())
    for label in np.unique(targets)[:-1]:
        left, right = (directions[copy_to_device(np.flatnonzero(mask))] for mask in (targets == label, targets > label))
        total = total + (1 - (2 - left @ right.T).log()).sum()
    return total / max(1, len(targets) * (len(targets) - 1) // 2)


def compute_reconstruction_loss(embeddings: Tensor, edges: SparseMatrix, negative_edges: SparseMatrix) -> Tensor:
    """Return the inner-product decoder's cross entropy, with equal total weight on `edges` and `negative_edges`."""
    losses = (
        functional.softplus(sign * pairs.multiply_sampled(embeddings, embeddings))
        for sign, pairs in ((-1, edges), (1, negative_edges))
    )
    return torch.stack([pair_losses.sum() / max(1, len(pair_losses)) for pair_losses in losses]).sum()


def train_graph_autoencoder(
    graph: Graph, hidden_size: int, embedding_size: int, schedule: Schedule, *, seed: int
) -> nn.Module:
    """Train a graph auto-encoder on `graph`, without labels, until its loss stops falling. Return the encoder.

    Each step draws new negative edges, because the encoder overfits a fixed sample.
    """
    node_count, feature_count = graph.features.shape
    sample_count = max(graph.adjacency.nnz, MIN_NON_EDGES_PER_NODE * node_count)
    rng = np.random.default_rng(seed)
    with use_seed(seed):
        encoder = GraphEncoder(feature_count, hidden_size, embedding_size)

    def compute_loss(_: object) -> Tensor:
        negative_edges = SparseMatrix(sample_non_edges(graph.adjacency, sample_count, rng))
        return compute_reconstruction_loss(encoder.embed(graph, slice(None)), graph.edges, negative_edges)

    train_network(encoder, compute_loss, [1], schedule, seed=seed, title="Auto-encoding", stop_on_training_loss=True)
    return encoder.cpu()
