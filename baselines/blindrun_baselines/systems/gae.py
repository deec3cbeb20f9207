"""A classifier over the embeddings of a graph auto-encoder (thesis ch. 4)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, Targets
from blindrun_baselines.systems.graph_base import TextGraphSystem
from blindrun_baselines.systems.neural_base import predict_network_scores

if TYPE_CHECKING:
    from torch import nn


@dataclass(kw_only=True)
class Gae(TextGraphSystem):
    """A graph auto-encoder learns text embeddings without labels, and a small network classifies them."""

    # The graph's density, the widths and the schedule differ from the thesis's: see docs/methods.md.
    epochs: int = option(10, "the classifier's maximum number of epochs", low=1)
    batch_size: int = option(32, "the classifier's batch size", low=1)
    held_out: float = option(0.0, "the fraction held out for early stopping; 0 keeps the last epoch", high=0.5)
    dropout: float = option(0.5, "the classifier's dropout probability", high=0.95)
    threshold: float = option(0.07, "the inner product above which two texts are joined", high=1)
    neighbours: int = option(10, "the maximum that a node selects; 0 is 2,000,000 / nodes, but at least 20")
    learning_rate: float = option(0.002, "the learning rate of the auto-encoder and the classifier", low=MIN_POSITIVE)
    hidden: int = option(128, "the width of the encoder's and the classifier's first layer", low=1, high=1024)
    size: int = option(128, "the size of a node embedding", low=1, high=1024)
    encoder_epochs: int = option(60, "the auto-encoder's maximum epochs; 0 classifies the input features")

    name = "gae"
    paper = "De la Peña Sarracén, thesis, ch. 4"
    output_methods = ("embed",)

    def embed(self, texts: Sequence[str]) -> Matrix:
        return super().embed(texts) if self.encoder_epochs else self.get_input_vectors(texts)

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from sklearn.preprocessing import StandardScaler

        from blindrun_baselines.graphs.networks import train_graph_autoencoder
        from blindrun_baselines.neural.estimator import NetworkInputs
        from blindrun_baselines.neural.small_networks import build_two_layer_mlp

        self.nodes_ = self._collect_nodes(texts)
        self.scaler_ = StandardScaler(with_mean=bool(self.encoder_epochs), with_std=bool(self.encoder_epochs))
        if self.encoder_epochs:
            graph, schedule = self._build_graph(self.nodes_, is_fitting=True), self._create_schedule()
            schedule = replace(schedule, epochs=self.encoder_epochs)
            self.network_ = train_graph_autoencoder(graph, self.hidden, self.size, schedule, seed=self.seed)
            self._store_outputs(graph)
            vectors = self.outputs_["embed"]
        else:
            vectors = self._compute_features(self.nodes_, is_fitting=True)
        inputs = NetworkInputs.from_vectors(
            self.scaler_.fit_transform(vectors)[self._get_node_indices(self.nodes_, texts)]
        )

        def build_network() -> nn.Module:
            return build_two_layer_mlp(inputs.width, self.hidden, len(self.classes_), self.dropout)

        self.classifier_ = self._fit_network(
            build_network, inputs, targets, self._create_validation_mask(texts, targets)
        )

    def _scores(self, texts: Sequence[str]) -> Scores:
        from blindrun_baselines.neural.estimator import NetworkInputs

        return predict_network_scores(
            self.classifier_, NetworkInputs.from_vectors(self.scaler_.transform(self.embed(texts)))
        )
