"""The fast path for BERT and RoBERTa: a forward pass over tokens without padding, for any range of layers."""

from collections.abc import Sequence
from typing import Any, override

import torch
from torch import nn
from torch.nn import functional
from transformers import AutoModelForMaskedLM

from blindrun_baselines.neural.batches import BatchLayout, RowIndices
from blindrun_baselines.neural.hardware import copy_to_device, get_device, get_precision
from blindrun_baselines.neural.kernels import apply_dropout
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.neural.transformer.base import Transformer

MASKED_LM_HEADS = {"bert": "cls", "roberta": "lm_head", "xlm-roberta": "lm_head"}


class PackedTransformer(Transformer):
    """Runs the library's modules on packed tokens, so that only attention is computed on padding."""

    @override
    def _load_modules(self) -> None:
        head_name = MASKED_LM_HEADS[self.config.model_type]
        if self.options.use_pretrained_classifier:
            checkpoint = self._load_trained_classifier()
            self.classifier, self._is_head_trained = _extract_classifier_head(checkpoint), False
        else:
            checkpoint, loading_info = self._load_checkpoint(AutoModelForMaskedLM)
            self.classifier = self._create_classifier()
            self._is_head_trained = not any(key.startswith(head_name) for key in loading_info["missing_keys"])
        self.body, self.masked_lm_head = checkpoint.base_model, getattr(checkpoint, head_name, nn.Identity())
        self.layer_count = len(self.body.encoder.layer)

    @override
    def _get_stored_modules(self) -> nn.ModuleDict:
        return nn.ModuleDict({"classifier": self.classifier, "body": self.body, "word_head": self.masked_lm_head})

    @override
    def freeze_below(self, start_layer: int) -> None:
        self.requires_grad_(False)
        self.body.encoder.layer[start_layer:].requires_grad_(True)
        self.classifier.requires_grad_(True)

    @override
    def embed_tokens(self, ids: torch.Tensor) -> torch.Tensor:
        return self.body.embeddings(input_ids=ids)

    @override
    def precompute_inputs(self, ids: Sequence[torch.Tensor], start_layer: int) -> list[torch.Tensor]:
        """Return each text's hidden states after the layers below `start_layer`."""
        lengths = [len(row) for row in ids]
        return run_inference(
            self,
            lambda rows: self.run_layers(ids, rows, 0, start_layer)[0],
            lengths,
            output_lengths=lengths,
            title="Encoding",
        )

    @override
    def compute_last_states(
        self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0
    ) -> tuple[torch.Tensor, BatchLayout]:
        return self.run_layers(inputs, rows, start_layer, self.layer_count)

    @override
    def forward(self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0) -> torch.Tensor:
        if self.options.mean_pooled:
            pooled = self.compute_mean_states(inputs, rows, start_layer)
        else:
            hidden, layout = self.run_layers(inputs, rows, start_layer, self.layer_count - 1)
            pooled = self._apply_layer(self.body.encoder.layer[-1], hidden, layout, first_token_only=True)
        return self.classifier(self._apply_dropout(pooled)).float()

    @override
    def compute_last_attention(self, ids: Sequence[torch.Tensor], rows: RowIndices) -> torch.Tensor:
        hidden, layout = self.run_layers(ids, rows, 0, self.layer_count - 1)
        attention = self.body.encoder.layer[-1].attention.self
        query, key = (self._split_heads(projection(hidden), layout) for projection in (attention.query, attention.key))
        return _compute_attention_weights(query, key, layout.mask).float().sum(1)

    @override
    def _has_masked_lm_head(self) -> bool:
        return self._is_head_trained

    @override
    def _predict_tokens(
        self, ids: Sequence[torch.Tensor], rows: RowIndices, token_indices: torch.Tensor
    ) -> torch.Tensor:
        return self.masked_lm_head(self.compute_last_states(ids, rows)[0].index_select(0, token_indices))

    @override
    def _resize_vocabulary(self, token_count: int, original_token_count: int) -> None:
        table = self.body.resize_token_embeddings(token_count, mean_resizing=False).weight
        decoder = next(layer for name, layer in self.masked_lm_head.named_modules() if name.endswith("decoder"))
        decoder.weight, decoder.out_features = table, token_count
        decoder.bias = nn.Parameter(
            functional.pad(decoder.bias[:original_token_count], (0, token_count - original_token_count))
        )

    def run_layers(
        self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int, stop_layer: int
    ) -> tuple[torch.Tensor, BatchLayout]:
        """Run the layers from `start_layer` to before `stop_layer` on the `rows` of `inputs`.

        Return the packed states of all tokens, and their layout.
        """
        if inputs[0].is_floating_point():
            states = [inputs[row] for row in rows]
            hidden, layout = copy_to_device(torch.cat(states)), BatchLayout([len(row) for row in states])
        elif start_layer:
            was_training = self.training
            with torch.no_grad():
                hidden, layout = self.eval().run_layers(inputs, rows, 0, start_layer)
            self.train(was_training)
        else:
            ids, layout = self._pad_inputs(inputs, rows)
            hidden = layout.pack_tokens(self.embed_tokens(ids))
        hidden = hidden.to(get_precision() if torch.is_autocast_enabled(get_device().type) else torch.float32)
        for layer in self.body.encoder.layer[start_layer:stop_layer]:
            hidden = self._apply_layer(layer, hidden, layout)
        return hidden, layout

    def _apply_layer(
        self, layer: Any, hidden: torch.Tensor, layout: BatchLayout, first_token_only: bool = False
    ) -> torch.Tensor:
        """Apply `layer` to the packed states `hidden`.

        With `first_token_only`, compute only each text's first token, which is all that the classifier reads.
        """
        query_states, query_layout = hidden, layout
        if first_token_only:
            query_states = hidden.index_select(0, layout.first_token_indices)
            query_layout = BatchLayout([1] * len(query_states))
        attention = layer.attention.self
        query = self._split_heads(attention.query(query_states), query_layout)
        key, value = (self._split_heads(projection(hidden), layout) for projection in (attention.key, attention.value))
        dropout_probability = self.config.attention_probs_dropout_prob * self.training
        if dropout_probability and query.is_cpu:
            attention_weights = _compute_attention_weights(query, key, layout.mask)
            context = apply_dropout(attention_weights, dropout_probability, training=True) @ value
        else:
            context = functional.scaled_dot_product_attention(
                query, key, value, layout.mask[:, None, None], dropout_probability
            )
        context = query_layout.pack_tokens(context.transpose(1, 2).flatten(2))
        attended = self._add_residual(layer.attention.output, context, query_states)
        return self._add_residual(layer.output, layer.intermediate(attended), attended)

    def _split_heads(self, tokens: torch.Tensor, layout: BatchLayout) -> torch.Tensor:
        return layout.unpack_tokens(tokens).unflatten(-1, (self.config.num_attention_heads, -1)).transpose(1, 2)

    def _add_residual(self, block: Any, values: torch.Tensor, residual: torch.Tensor) -> torch.Tensor:
        return block.LayerNorm(self._apply_dropout(block.dense(values)) + residual)

    def _apply_dropout(self, values: torch.Tensor) -> torch.Tensor:
        return apply_dropout(values, self.config.hidden_dropout_prob, self.training)


def _extract_classifier_head(checkpoint: Any) -> nn.Module:
    """Return the trained classification head of `checkpoint`, a BERT or RoBERTa classifier."""
    if isinstance(checkpoint.classifier, nn.Linear):
        return nn.Sequential(checkpoint.base_model.pooler.dense, nn.Tanh(), checkpoint.classifier)
    return nn.Sequential(checkpoint.classifier.dense, nn.Tanh(), checkpoint.classifier.out_proj)


def _compute_attention_weights(query: torch.Tensor, key: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return (query * query.shape[-1] ** -0.5 @ key.mT).masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)
