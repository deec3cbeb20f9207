"""Reference implementations for the graph layers: dense features, an edge list and torch-geometric's own layers."""

from copy import deepcopy

import numpy as np
import torch
from scipy.sparse import issparse
from torch_geometric.nn import GAE, GCNConv

from blindrun_baselines.neural.hardware import get_device


def build_edge_list(adjacency):
    entries = adjacency.tocoo()
    return torch.as_tensor(np.stack([entries.col, entries.row]), dtype=torch.long, device=get_device())


class ReferenceGraph:
    def __init__(self, features, adjacency):
        dense = features.toarray() if issparse(features) else features
        self.features = torch.as_tensor(dense, dtype=torch.float32, device=get_device())
        self.edges = build_edge_list(adjacency)
        self.weights = torch.as_tensor(adjacency.tocoo().data, dtype=torch.float32, device=get_device())


class ReferenceLayer(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = type(layer).__base__(layer.in_channels, layer.out_channels)
        self.layer.load_state_dict(layer.state_dict())

    def forward(self, values, graph):
        return self.layer(values, graph.edges, *[graph.weights] * isinstance(self.layer, GCNConv))


def create_reference_network(network):
    """Return a copy of `network` that uses torch-geometric's layers with the same weights."""
    reference = deepcopy(network)
    reference.first_layer, reference.second_layer = (
        ReferenceLayer(network.first_layer),
        ReferenceLayer(network.second_layer),
    )
    return reference


def compute_reference_reconstruction_loss(embeddings, edges, negative_edges):
    return GAE(torch.nn.Identity()).recon_loss(embeddings, edges, negative_edges)
