"""Base classes of the graph systems: nodes, which include the texts to predict, node features and training."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.classical.features import Matrix, Tfidf, average_over_posts
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.neural_base import NeuralSystem

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.graphs.layers import Graph
    from blindrun_baselines.neural.estimator import Penalty

Nodes = dict[str, str]  # texts by node key
DEFAULT_THRESHOLDS = {"tfidf": 0.07, "encoder": 0.5}


@dataclass(kw_only=True)
class GraphSystem(NeuralSystem):
    """A graph neural network. Observed texts are unlabelled nodes in training; other texts are added at prediction."""

    epochs: int = option(200, "the maximum number of epochs", low=1)
    patience: int = option(10, "epochs without a lower held-out loss before stopping; 0 never stops")
    batch_size: int = option(0, "labelled nodes per step, each a pass over the whole graph; 0 is all")
    learning_rate: float = option(0.01, "the optimiser's learning rate", low=MIN_POSITIVE)
    hidden: int = option(32, "the width of a layer", low=1, high=1024)

    transductive = True
    output_methods: ClassVar[tuple[str, ...]] = ("embed", "forward")  # the network's methods whose results are stored

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the network's embedding of each of `texts`, before the classification layer."""
        return self._get_output(texts, "embed")

    def get_input_vectors(self, texts: Sequence[str]) -> Matrix:
        """Return the node features of `texts`."""
        nodes = self._collect_nodes(texts, self.nodes_)
        return self._compute_features(nodes, is_fitting=False)[self._get_node_indices(nodes, texts)]

    @abstractmethod
    def _compute_features(self, nodes: Nodes, is_fitting: bool) -> Matrix: ...

    @abstractmethod
    def _build_graph(self, nodes: Nodes, *, is_fitting: bool = False) -> Graph: ...

    def _get_node_key(self, text: str) -> str:
        """Return the node key of `text`. Equal texts are one node."""
        return str(text)

    def _collect_nodes(self, texts: Sequence[str], existing_nodes: Nodes | None = None) -> Nodes:
        """Return `existing_nodes`, the observed texts and `texts`, sorted so that input order has no effect."""
        return dict(
            sorted(
                (
                    (existing_nodes or {})
                    | {self._get_node_key(text): text for text in (*self.observed_.texts, *texts)}
                ).items()
            )
        )

    def _get_node_indices(self, nodes: Nodes, texts: Sequence[str]) -> NDArray[np.intp]:
        indices_by_key = {key: index for index, key in enumerate(nodes)}
        return np.array([indices_by_key[self._get_node_key(text)] for text in texts])

    def _fit_node_classifier(
        self,
        build_network: Callable[[int], nn.Module],
        texts: Sequence[str],
        targets: Targets,
        penalty: Penalty | None = None,
    ) -> None:
        """Train a node classifier on `texts` and `targets`. `build_network` takes the number of features."""
        from blindrun_baselines.neural.estimator import NetworkInputs, fit_network
        from blindrun_baselines.neural.hardware import copy_to_device

        self.nodes_ = self._collect_nodes(texts)
        graph = self._build_graph(self.nodes_, is_fitting=True)
        node_indices = self._get_node_indices(self.nodes_, texts)
        self.network_ = fit_network(
            lambda: build_network(graph.features.shape[1]),
            NetworkInputs([0] * len(texts), lambda rows: (graph, copy_to_device(node_indices[rows]))),
            targets,
            self._create_validation_mask(texts, targets),
            replace(self._create_schedule(), batch_size=self.batch_size or len(texts)),
            balanced=self.balanced,
            seed=self.seed,
            penalty=penalty,
        )
        self._store_outputs(graph)

    def _scores(self, texts: Sequence[str]) -> Scores:
        from scipy.special import softmax

        return softmax(self._get_output(texts, "forward").astype(np.float64), axis=1)

    def _store_outputs(self, graph: Graph) -> None:
        self.edges_, self.outputs_ = self.observed_.edges, self._compute_outputs(graph)

    def _get_output(self, texts: Sequence[str], method_name: str) -> NDArray[np.float32]:
        """Return the result of the network's `method_name` for `texts`. It is recomputed only if the graph changed."""
        nodes = self._collect_nodes(texts, self.nodes_)
        is_unchanged = (nodes, self.observed_.edges) == (self.nodes_, self.edges_)
        return (self.outputs_ if is_unchanged else self._compute_outputs(self._build_graph(nodes)))[method_name][
            self._get_node_indices(nodes, texts)
        ]

    def _compute_outputs(self, graph: Graph) -> dict[str, NDArray[np.float32]]:
        import torch

        from blindrun_baselines.neural.hardware import get_device

        network: Any = deepcopy(self.network_).to(get_device())
        with torch.no_grad():
            return {name: getattr(network, name)(graph, slice(None)).cpu().numpy() for name in self.output_methods}

    def _compute_tfidf(self, nodes: Nodes, is_fitting: bool) -> Matrix:
        if is_fitting:
            self.tfidf_ = Tfidf("word", 1, 1, min_count=2, sublinear_tf=True, dtype=np.float32)
        return (self.tfidf_.fit_transform if is_fitting else self.tfidf_.transform)([*nodes.values()])


@dataclass(kw_only=True)
class TextGraphSystem(GraphSystem):
    """A graph system whose edges join similar texts."""

    features: Literal["tfidf", "encoder"] = option("tfidf", "a text's node features")
    model: str = option(
        "sentence-transformers/distiluse-base-multilingual-cased-v2", "the encoder: a hub name or a directory"
    )
    max_tokens: int = option(128, "the encoder truncates longer posts", low=3)
    threshold: float = option(
        -1.0, "the inner product above which texts are joined; -1 is 0.07 for tfidf, else 0.5", low=-1, high=1
    )
    neighbours: int = option(0, "the maximum that a node selects; 0 is 2,000,000 / nodes, but at least 20")

    @property
    def models(self) -> list[str]:
        return [self.model] if self.features == "encoder" else []

    @property
    def _has_edges(self) -> bool:
        return True

    def _compute_features(self, nodes: Nodes, is_fitting: bool) -> Matrix:
        if self.features == "tfidf":
            return self._compute_tfidf(nodes, is_fitting)
        from sklearn.preprocessing import normalize

        from blindrun_baselines.neural.encoder import Encoder

        return normalize(average_over_posts([*nodes.values()], Encoder(self.model, self.max_tokens).embed))

    def _build_graph(self, nodes: Nodes, *, is_fitting: bool = False) -> Graph:
        from scipy.sparse import csr_array

        from blindrun_baselines.graphs.adjacency import build_similarity_graph
        from blindrun_baselines.graphs.layers import Graph

        features = self._compute_features(nodes, is_fitting)
        if not self._has_edges:
            return Graph(features, csr_array((len(nodes), len(nodes)), dtype=np.float32))
        threshold = DEFAULT_THRESHOLDS[self.features] if self.threshold == -1 else max(0, self.threshold)
        return Graph(features, build_similarity_graph(features, threshold, self.neighbours))
