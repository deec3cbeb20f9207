"""The interface of a pretrained encoder with a classifier, and the logic that its implementations share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.batches import BatchLayout, RowIndices, pad_batch
from blindrun_baselines.neural.hardware import copy_to_device, get_device
from blindrun_baselines.neural.kernels import optimise_linear_layers
from blindrun_baselines.neural.pretrained import (
    LOADING_ARGUMENTS,
    get_max_input_length,
    tokenise_texts,
    validate_tokenizer,
)

Weights = dict[str, torch.Tensor]


class TransformerOptions(NamedTuple):
    model: str
    class_count: int
    max_tokens: int
    mean_pooled: bool
    use_pretrained_classifier: bool


class Transformer(nn.Module, ABC):
    """A pretrained encoder with a classifier, and with its masked-LM head if the checkpoint has one.

    The `inputs` are one tensor for each text: its token ids, the result of `embed_tokens`, or the result of
    `precompute_inputs` for `start_layer`. The layers below `start_layer` are frozen, and run without dropout. No method
    that takes `rows` synchronises with the device.
    """

    body: Any  # the library's base model
    classifier: nn.Module  # of a mean-pooled network: maps last states to logits
    layer_count: int

    def __init__(self, config: Any, options: TransformerOptions) -> None:
        super().__init__()
        self.config, self.options = config, options
        self.tokenizer: Any = validate_tokenizer(AutoTokenizer.from_pretrained(options.model))
        self._load_modules()
        self.max_tokens = min(options.max_tokens, get_max_input_length(self.body))
        optimise_linear_layers(self)
        self.to(get_device()).eval().freeze_below(0)

    @abstractmethod
    def freeze_below(self, start_layer: int) -> None:
        """Make only the classifier and the layers from `start_layer` up trainable.

        The embeddings stay frozen: training on English would move its words away from those of other languages.
        """

    @abstractmethod
    def embed_tokens(self, ids: torch.Tensor) -> torch.Tensor:
        """Return the embeddings of the batch of token `ids`, which is on the device."""

    @abstractmethod
    def precompute_inputs(self, ids: Sequence[torch.Tensor], start_layer: int) -> list[torch.Tensor]:
        """Return inputs that give the same outputs as `ids` while the layers below `start_layer` do not change."""

    @abstractmethod
    def compute_last_states(
        self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0
    ) -> tuple[torch.Tensor, BatchLayout]:
        """Return the last layer's states for the `rows` of `inputs`, packed without padding, and their layout."""

    @abstractmethod
    def compute_last_attention(self, ids: Sequence[torch.Tensor], rows: RowIndices) -> torch.Tensor:
        """Return the last layer's token-to-token attention weights for the `rows` of `ids`, summed over the heads."""

    @abstractmethod
    def forward(self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0) -> torch.Tensor:
        """Return the class logits for the `rows` of `inputs`."""

    @abstractmethod
    def _load_modules(self) -> None:
        """Load the checkpoint, and set `body`, `layer_count` and the heads."""

    @abstractmethod
    def _get_stored_modules(self) -> nn.ModuleDict:
        """Return the submodules by the prefixes of their weights' names in saved systems. These keys never change."""

    @abstractmethod
    def _has_masked_lm_head(self) -> bool: ...

    @abstractmethod
    def _predict_tokens(
        self, ids: Sequence[torch.Tensor], rows: RowIndices, token_indices: torch.Tensor
    ) -> torch.Tensor:
        """Return the masked-LM logits at the `token_indices` of the packed tokens of the `rows` of `ids`."""

    @abstractmethod
    def _resize_vocabulary(self, token_count: int, original_token_count: int) -> None:
        """Resize the embedding table and the masked-LM head from `original_token_count` to `token_count` tokens."""

    def get_trained_weights(self) -> Weights:
        """Return CPU copies of the trainable parameters, by name."""
        weights = self._get_stored_modules().named_parameters()
        return {name: weight.detach().to("cpu", copy=True) for name, weight in weights if weight.requires_grad}

    def set_weights(self, weights: Weights) -> None:
        """Replace the parameters that `weights` names, and keep the others."""
        if unknown_names := self._get_stored_modules().load_state_dict(weights, strict=False).unexpected_keys:
            raise BaselineError(
                f"The model has no parameter {unknown_names[0]!r}. Use the model that the system was trained with."
            )

    def tokenise(self, texts: Sequence[str]) -> list[torch.Tensor]:
        return tokenise_texts(self.tokenizer, texts, self.max_tokens)

    def compute_mean_states(
        self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0
    ) -> torch.Tensor:
        """Return the mean of the last layer's states for each of the `rows` of `inputs`."""
        hidden, layout = self.compute_last_states(inputs, rows, start_layer)
        return layout.unpack_tokens(hidden).float().sum(1) / layout.mask.sum(1, keepdim=True)

    def require_masked_lm_head(self) -> None:
        """Raise BaselineError unless the checkpoint has a trained masked-LM head."""
        if not self._has_masked_lm_head():
            raise BaselineError(
                f"{self.options.model} has no masked-LM head, which SSMBA and masked-LM training need. Use a model "
                "with one, such as mBERT, XLM-R or ModernBERT."
            )

    def compute_masked_lm_logits(
        self, ids: Sequence[torch.Tensor], rows: RowIndices, prediction_masks: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """Return the masked-LM logits at each position in the CPU's `prediction_masks`, for the `rows` of `ids`."""
        self.require_masked_lm_head()
        token_indices = torch.cat([prediction_masks[row] for row in rows]).nonzero()[:, 0]
        return self._predict_tokens(ids, rows, copy_to_device(token_indices)).float()

    def add_tokens(self, tokens: Sequence[str]) -> None:
        """Add `tokens` to the vocabulary of a masked LM. Their embeddings are the mean of the other embeddings."""
        self.require_masked_lm_head()
        original_token_count = len(self.tokenizer)
        self.tokenizer.add_tokens(list(tokens))
        with torch.no_grad():
            self._resize_vocabulary(len(self.tokenizer), original_token_count)
            table = self.body.get_input_embeddings().weight
            table[original_token_count:] = table[:original_token_count].mean(0)

    def _pad_inputs(self, inputs: Sequence[torch.Tensor], rows: RowIndices) -> tuple[torch.Tensor, BatchLayout]:
        return pad_batch(inputs, rows, getattr(self.config, "pad_token_id", None) or 0)

    def _load_checkpoint(self, loader: Any, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Return the model that the auto class `loader` loads in float32, and the library's loading information."""
        return loader.from_pretrained(
            self.options.model, dtype=torch.float32, output_loading_info=True, **LOADING_ARGUMENTS, **arguments
        )

    def _load_trained_classifier(self) -> Any:
        """Return the checkpoint as a sequence classifier, which must be trained for `class_count` labels."""
        checkpoint, loading_info = self._load_checkpoint(AutoModelForSequenceClassification)
        if loading_info["missing_keys"] or self.config.num_labels != self.options.class_count:
            raise BaselineError(
                f"{self.options.model} is not a trained classifier with {self.options.class_count} labels. Set epochs "
                "above 0 to train one."
            )
        return checkpoint

    def _create_classifier(self) -> nn.Linear:
        return initialise_output_layer(nn.Linear(self.config.hidden_size, self.options.class_count))


def initialise_output_layer(layer: nn.Linear) -> nn.Linear:
    """Draw small weights for `layer`, so that the first predictions are nearly uniform, and return it."""
    nn.init.normal_(layer.weight, std=0.02)
    return layer
