"""HaGNN, a graph neural network over text similarities (thesis ch. 5 and §7.2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from blindrun_baselines.core.options import option
from blindrun_baselines.systems.base import Targets
from blindrun_baselines.systems.graph_base import TextGraphSystem


@dataclass(kw_only=True)
class Hagnn(TextGraphSystem):
    """Two graph layers over the texts' similarities, with a penalty on close vectors of different labels."""

    features: Literal["tfidf", "encoder"] = option("encoder", "a text's node features")
    layer: Literal["gcn", "transformer", "sage", "none"] = option("gcn", "none is the feed-forward control")
    penalty: bool = option(True, "add the Similarity Penalty to the loss")

    name = "hagnn"
    paper = "De la Peña Sarracén, thesis, ch. 5 and §7.2"

    @property
    def _has_edges(self) -> bool:
        return self.layer != "none"

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.graphs.networks import HagnnNetwork, compute_similarity_penalty

        build = partial(
            HagnnNetwork,
            class_count=len(self.classes_),
            layer=self.layer,
            hidden_size=self.hidden,
            dropout=self.dropout,
        )
        self._fit_node_classifier(build, texts, targets, compute_similarity_penalty if self.penalty else None)
