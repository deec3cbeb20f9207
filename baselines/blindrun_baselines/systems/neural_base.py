"""Base classes of the systems that train a small network: shared options, early stopping, and averaging over posts."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from blindrun_baselines.classical.features import average_by_text, flatten_posts
from blindrun_baselines.classical.holdout import Mask, assign_group_ids, create_holdout_mask
from blindrun_baselines.core.options import MIN_POSITIVE, option
from blindrun_baselines.systems.base import Scores, System, Targets
from blindrun_tasks.declarations.kinds import InputLayout, find_class_kinds

if TYPE_CHECKING:
    from torch import nn

    from blindrun_baselines.neural.estimator import NetworkInputs
    from blindrun_baselines.neural.training import Schedule

MIN_VALIDATION_TEXTS = 10  # with fewer, the best epoch would be selected by noise


@dataclass(kw_only=True)
class NeuralSystem(System):
    """A system that trains a small network, with early stopping on held-out training data."""

    epochs: int = option(30, "the maximum number of epochs", low=1)
    patience: int = option(3, "epochs without a lower held-out loss before stopping; 0 never stops")
    held_out: float = option(0.1, "the fraction held out for early stopping; 0 keeps the last epoch", high=0.5)
    batch_size: int = option(32, "examples per batch", low=1)
    learning_rate: float = option(1e-3, "the optimiser's learning rate", low=MIN_POSITIVE)
    weight_decay: float = option(0.0, "the regularisation strength")
    dropout: float = option(0.2, "the dropout probability", high=0.95)
    balanced: bool = option(True, "weight classes by inverse frequency")

    mixed_precision: ClassVar[bool] = False  # faster only if matrix products dominate the runtime

    @property
    def needs_torch(self) -> bool:
        return True

    def _create_schedule(self) -> Schedule:
        from blindrun_baselines.neural.training import Schedule

        return Schedule(
            epochs=self.epochs,
            batch_size=self.batch_size,
            learning_rate=self.learning_rate,
            weight_decay=self.weight_decay,
            patience=self.patience,
            mixed_precision=self.mixed_precision,
        )

    def _create_validation_mask(self, texts: Sequence[str], targets: Targets) -> Mask:
        """Return the mask of the `texts` held out for early stopping. It is all false if there would be too few."""
        validation_mask = create_holdout_mask(assign_group_ids(texts), targets, self.held_out, self.seed)
        return validation_mask & (validation_mask.sum() >= MIN_VALIDATION_TEXTS)

    def _fit_network(
        self, build_network: Callable[[], nn.Module], inputs: NetworkInputs, targets: Targets, validation_mask: Mask
    ) -> nn.Module:
        from blindrun_baselines.neural.estimator import fit_network

        return fit_network(
            build_network,
            inputs,
            targets,
            validation_mask,
            self._create_schedule(),
            balanced=self.balanced,
            seed=self.seed,
        )


@dataclass(kw_only=True)
class PostNetworkSystem(NeuralSystem):
    """A network for short texts.

    Each post is trained with its author's label; an author's logits are the posts' mean.
    """

    kinds = find_class_kinds(InputLayout.ITEMS, InputLayout.FEEDS)

    @abstractmethod
    def _build_inputs(self, posts: Sequence[str]) -> NetworkInputs: ...

    @abstractmethod
    def _build_network(self, input_size: int) -> nn.Module:
        """Return an untrained network for input vectors of `input_size` dimensions."""

    def _learn(self, texts: Sequence[str], targets: Targets) -> None:
        from blindrun_baselines.neural.estimator import compute_logits

        posts, counts = flatten_posts(texts)
        inputs, validation_mask = self._build_inputs(posts), self._create_validation_mask(texts, targets).repeat(counts)
        self.network_ = self._fit_network(
            lambda: self._build_network(inputs.width), inputs, targets.repeat(counts), validation_mask
        )
        self.centre_ = np.zeros(len(self.classes_))
        if len(posts) > len(texts):
            # Most posts carry little signal about their author, so the network's bias would outweigh the differences
            # between authors' mean logits. Centre them on the mean of the class means.
            means = average_by_text(compute_logits(self.network_, inputs), counts)
            self.centre_ = np.mean([means[targets == label].mean(axis=0) for label in np.unique(targets)], axis=0)

    def _scores(self, texts: Sequence[str]) -> Scores:
        from scipy.special import softmax

        from blindrun_baselines.neural.estimator import compute_logits

        posts, counts = flatten_posts(texts)
        return softmax(
            average_by_text(compute_logits(self.network_, self._build_inputs(posts)), counts) - self.centre_, axis=1
        )


def predict_network_scores(network: nn.Module, inputs: NetworkInputs) -> Scores:
    from scipy.special import softmax

    from blindrun_baselines.neural.estimator import compute_logits

    return softmax(compute_logits(network, inputs), axis=1)
