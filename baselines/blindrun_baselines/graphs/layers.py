"""Faster subclasses of torch-geometric's layers, with the same weights and outputs, on a graph that is normalised once.

Each layer projects before it aggregates neighbours, so sparse features stay sparse and no vector is copied per edge.
"""

import sys
from functools import cached_property

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, eye_array, issparse
from torch import Tensor, nn

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.graphs.sparse import SparseMatrix
from blindrun_baselines.neural.hardware import copy_to_device

# This is the only module that imports torch-geometric, so training and loading both pass this check.
if sys.version_info >= (3, 15):
    raise BaselineError(
        "The graph systems (gae, hagnn, user-gcn) need Python 3.14, because torch-geometric does not run on Python "
        f"{sys.version_info.major}.{sys.version_info.minor}. Install Blindrun with Python 3.14, or use the full "
        "baseline image."
    )

from torch_geometric.nn import GCNConv, SAGEConv, TransformerConv
from torch_geometric.utils import softmax

NodeFeatures = Tensor | SparseMatrix


class Graph:
    """Node `features` and an `adjacency` matrix without self-loops, whose row i has the weights of the edges into node
    i.
    """

    def __init__(self, features: Matrix, adjacency: csr_array) -> None:
        self.adjacency = adjacency
        self.features: NodeFeatures = (
            SparseMatrix(features)
            if issparse(features)
            else copy_to_device(torch.as_tensor(features, dtype=torch.float32))
        )

    @cached_property
    def edges(self) -> SparseMatrix:
        return SparseMatrix(self.adjacency)

    @cached_property
    def normalised(self) -> SparseMatrix:
        """The adjacency matrix with self-loops and symmetric degree normalisation, as in a GCN."""
        with_self_loops = self.adjacency + eye_array(self.adjacency.shape[0], dtype=np.float32)
        scale = diags_array(with_self_loops.sum(axis=1) ** -0.5)
        return SparseMatrix(scale @ with_self_loops @ scale)

    @cached_property
    def mean_aggregation(self) -> SparseMatrix:
        """The matrix that takes the unweighted mean of each node's neighbours."""
        degrees = np.diff(self.adjacency.indptr)
        weights = (1 / np.maximum(degrees, 1)).repeat(degrees)
        return SparseMatrix(csr_array((weights, self.adjacency.indices, self.adjacency.indptr), self.adjacency.shape))


class GraphConvolution(GCNConv):
    def forward(self, values: NodeFeatures, graph: Graph) -> Tensor:
        return graph.normalised @ (values @ self.lin.weight.T) + self.bias


class GraphSage(SAGEConv):
    def forward(self, values: NodeFeatures, graph: Graph) -> Tensor:
        neighbour_term, root_term = (values @ torch.cat([self.lin_l.weight, self.lin_r.weight]).T).chunk(2, dim=1)
        return graph.mean_aggregation @ neighbour_term + root_term + self.lin_l.bias


class GraphAttention(TransformerConv):
    def forward(self, values: NodeFeatures, graph: Graph) -> Tensor:
        projections = (self.lin_query, self.lin_key, self.lin_value, self.lin_skip)
        projected = values @ torch.cat([projection.weight for projection in projections]).T + torch.cat(
            [projection.bias for projection in projections]
        )
        query, key, value, skip_term = projected.chunk(4, dim=1)
        scores = graph.edges.multiply_sampled(query * self.out_channels**-0.5, key)
        return graph.edges.multiply(softmax(scores, ptr=graph.edges.row_offsets.long()), value) + skip_term


class NodeLinear(nn.Linear):
    """A linear layer that ignores the graph, for the feed-forward control."""

    def forward(self, values: NodeFeatures, graph: Graph) -> Tensor:  # type: ignore[override]
        return values @ self.weight.T + self.bias


class NodeNorm(nn.BatchNorm1d):
    """Batch normalisation over the current graph's nodes. Running statistics would lag, since an epoch is one step."""

    def __init__(self, num_features: int) -> None:
        super().__init__(num_features, track_running_stats=False)

    def forward(self, values: Tensor) -> Tensor:
        return super().forward(values) if len(values) > 1 else self.bias.expand_as(values)


LAYERS: dict[str, type[nn.Module]] = {
    "gcn": GraphConvolution,
    "transformer": GraphAttention,
    "sage": GraphSage,
    "none": NodeLinear,
}
