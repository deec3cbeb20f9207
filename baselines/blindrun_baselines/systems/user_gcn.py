"""A graph convolutional network over a retweet graph of users (thesis §7.4.2.5)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.core.options import option
from blindrun_baselines.systems.base import Targets
from blindrun_baselines.systems.graph_base import GraphSystem, Nodes
from blindrun_baselines.texts import Text
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from blindrun_baselines.graphs.layers import Graph


@dataclass(kw_only=True)
class UserGcn(GraphSystem):
    """Two graph convolutions over users, joined by how often they retweet one another."""

    features: Literal["tfidf", "identity"] = option("tfidf", "node features: the user's posts, or a one-hot id")
    directed: bool = option(False, "pass vectors only from an edge's source to its target")

    name = "user-gcn"
    paper = "De la Peña Sarracén, thesis, §7.4.2.5"
    kinds = find_class_kinds(InputLayout.GRAPH)

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.graphs.networks import UserGcnNetwork

        build = partial(UserGcnNetwork, class_count=len(self.classes_), hidden_size=self.hidden, dropout=self.dropout)
        self._fit_node_classifier(build, texts, targets)

    def _get_node_key(self, text: str) -> str:
        return getattr(text, "id", "") or str(text)

    def _collect_nodes(self, texts: Sequence[str], existing_nodes: Nodes | None = None) -> Nodes:
        """Return the base class's nodes, and a node without text for each user that occurs only in an edge."""
        edge_users = {user: Text("", id=user) for edge in self.observed_.edges for user in (edge.source, edge.target)}
        return dict(sorted((edge_users | super()._collect_nodes(texts, existing_nodes)).items()))

    def _build_graph(self, nodes: Nodes, *, is_fitting: bool = False) -> Graph:
        from blindrun_baselines.graphs.adjacency import build_retweet_graph
        from blindrun_baselines.graphs.layers import Graph

        node_indices = {user: index for index, user in enumerate(nodes)}
        return Graph(
            self._compute_features(nodes, is_fitting),
            build_retweet_graph(self.observed_.edges, node_indices, directed=self.directed),
        )

    def _compute_features(self, nodes: Nodes, is_fitting: bool) -> Matrix:
        """Return TF-IDF or one-hot features for `nodes`. A user unseen in training has an all-zero one-hot row."""
        from scipy.sparse import csr_array

        if self.features == "tfidf":
            return self._compute_tfidf(nodes, is_fitting)
        rows = self._get_node_indices(nodes, [*self.nodes_.values()])
        return csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(len(nodes), len(rows)))
