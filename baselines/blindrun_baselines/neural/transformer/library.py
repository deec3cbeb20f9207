"""Any encoder that `AutoModelForSequenceClassification` loads, through the library's own forward pass."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, override

import torch
from torch import nn
from transformers import AutoModelForMaskedLM, AutoModelForSequenceClassification
from transformers.models.auto import modeling_auto

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.neural.batches import BatchLayout, RowIndices
from blindrun_baselines.neural.hardware import get_device, use_seed
from blindrun_baselines.neural.kernels import optimise_attention, optimise_linear_layers
from blindrun_baselines.neural.pretrained import handle_model_loading
from blindrun_baselines.neural.transformer.base import Transformer, initialise_output_layer


class LibraryTransformer(Transformer):
    """Runs the library's model on padded batches, with its own pooling and classification head.

    The library cannot start at an inner layer, so frozen layers run in every forward pass. Layers that share their
    weights, as ALBERT's do, count as one.
    """

    @override
    def _load_modules(self) -> None:
        if not _is_supported_encoder(self.config):
            raise BaselineError(
                f"{self.options.model} is a {self.config.model_type} model; expected an encoder that "
                "AutoModelForSequenceClassification loads, such as BERT, ModernBERT or DeBERTa."
            )
        if self.options.use_pretrained_classifier:
            checkpoint, new_weight_names = self._load_trained_classifier(), set[str]()
        else:
            checkpoint, new_weight_names = self._load_untrained_classifier()
        optimise_attention(checkpoint)
        self.checkpoint, self.body = checkpoint, checkpoint.base_model
        self.masked_lm: Any = None  # loaded on first use
        self.classifier = self._create_classifier() if self.options.mean_pooled else nn.Identity()
        self._layer_stacks = _find_layer_stacks(self.body)
        self.layer_count = len(self._layer_stacks[0])
        self._frozen_modules: list[nn.Module] = []
        # A saved system must contain every weight that the checkpoint lacks, so those are trained with the head.
        body_weights = set(self.body.parameters())
        self._head_weight_names = new_weight_names | {
            name for name, weight in checkpoint.named_parameters() if weight not in body_weights or ".pooler." in name
        }

    def _load_untrained_classifier(self) -> tuple[Any, set[str]]:
        """Return the checkpoint with a new output layer, and the names of the weights that it does not contain."""
        self.config.num_labels = self.options.class_count
        checkpoint, loading_info = self._load_checkpoint(
            AutoModelForSequenceClassification, config=self.config, ignore_mismatched_sizes=True
        )
        for name, stored_shape, expected_shape in loading_info["mismatched_keys"]:
            if name.startswith(f"{checkpoint.base_model_prefix}."):
                raise ValueError(f"{name} has the shape {[*stored_shape]}; its config expects {[*expected_shape]}.")
        # The output layer of a trained classifier belongs to other labels, even if their count is the same.
        output_layer = [module for module in checkpoint.modules() if isinstance(module, nn.Linear)][-1]
        if output_layer.out_features == self.options.class_count:
            output_layer.reset_parameters()
            initialise_output_layer(output_layer)
        return checkpoint, set(loading_info["missing_keys"])

    @override
    def _get_stored_modules(self) -> nn.ModuleDict:
        return nn.ModuleDict({"classifier": self.classifier, "checkpoint": self.checkpoint})

    @override
    def freeze_below(self, start_layer: int) -> None:
        self.requires_grad_(False)
        embeddings = [module for module in self.body.modules() if isinstance(module, nn.Embedding)]
        embeddings += [self.body.embeddings] if hasattr(self.body, "embeddings") else []
        if start_layer:
            self._frozen_modules = [*embeddings, *(stack[:start_layer] for stack in self._layer_stacks)]
            _set_trainable((stack[start_layer:] for stack in self._layer_stacks), True)
        else:
            self._frozen_modules = []
            self.body.requires_grad_(True)
            _set_trainable(embeddings, False)
        self.classifier.requires_grad_(True)
        for name, weight in self.checkpoint.named_parameters():
            if name in self._head_weight_names:
                weight.requires_grad_(True)

    @override
    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen_modules:
            module.eval()
        return self

    @override
    def embed_tokens(self, ids: torch.Tensor) -> torch.Tensor:
        return self.body.get_input_embeddings()(ids)

    @override
    def precompute_inputs(self, ids: Sequence[torch.Tensor], start_layer: int) -> list[torch.Tensor]:
        return list(ids)

    @override
    def compute_last_states(
        self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0
    ) -> tuple[torch.Tensor, BatchLayout]:
        arguments, layout = self._build_arguments(inputs, rows)
        return layout.pack_tokens(self.body(**arguments)[0]), layout

    @override
    def forward(self, inputs: Sequence[torch.Tensor], rows: RowIndices, start_layer: int = 0) -> torch.Tensor:
        if self.options.mean_pooled:
            return self.classifier(self.compute_mean_states(inputs, rows)).float()
        return self.checkpoint(**self._build_arguments(inputs, rows)[0]).logits.float()

    @override
    def compute_last_attention(self, ids: Sequence[torch.Tensor], rows: RowIndices) -> torch.Tensor:
        arguments, layout = self._build_arguments(ids, rows)
        implementation = self.body.config._attn_implementation
        self.body.set_attn_implementation("eager")  # the fused implementations return no weights
        try:
            attentions = getattr(self.body(**arguments, output_attentions=True), "attentions", None)
        finally:
            self.body.set_attn_implementation(implementation)
        if not attentions or attentions[-1].shape[2:] != (layout.width, layout.width):
            raise BaselineError(
                f"{self.options.model} returns no token-to-token attention weights, which attention keywords need. "
                "Use a model with full attention, such as BERT, or another extractor."
            )
        return attentions[-1].float().sum(1)

    @override
    def _has_masked_lm_head(self) -> bool:
        """Load the checkpoint's masked LM around `body`, unless it is loaded, and return whether it has one."""
        if self.masked_lm is None and self.config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES:
            with handle_model_loading(self.options.model), use_seed(0):
                masked_lm, loading_info = self._load_checkpoint(AutoModelForMaskedLM)
            if not loading_info["missing_keys"] and type(masked_lm.base_model) is type(self.body):
                optimise_linear_layers(masked_lm.requires_grad_(False).train(self.training))
                setattr(masked_lm, masked_lm.base_model_prefix, self.body)
                self.masked_lm = masked_lm.to(get_device())
        return self.masked_lm is not None

    @override
    def _predict_tokens(
        self, ids: Sequence[torch.Tensor], rows: RowIndices, token_indices: torch.Tensor
    ) -> torch.Tensor:
        arguments, layout = self._build_arguments(ids, rows)

        # Logits at every token would take the vocabulary's size for each, so the head gets only the selected states.
        def select_states(_module: nn.Module, _arguments: Any, output: Any) -> None:
            output.last_hidden_state = layout.pack_tokens(output.last_hidden_state).index_select(0, token_indices)[None]

        with self.body.register_forward_hook(select_states):
            return self.masked_lm(**arguments).logits[0]

    @override
    def _resize_vocabulary(self, token_count: int, original_token_count: int) -> None:
        self.masked_lm.resize_token_embeddings(token_count, mean_resizing=False)

    def _build_arguments(self, inputs: Sequence[torch.Tensor], rows: RowIndices) -> tuple[dict[str, Any], BatchLayout]:
        """Return the keyword arguments of the library's forward pass for the `rows` of `inputs`, and their layout."""
        values, layout = self._pad_inputs(inputs, rows)
        input_name = "inputs_embeds" if values.is_floating_point() else "input_ids"
        return {input_name: values, "attention_mask": layout.mask.long(), "return_dict": True}, layout


def _is_supported_encoder(config: Any) -> bool:
    """Return whether `config` describes a sequence classifier without a decoder."""
    model_type = config.model_type
    is_decoder_only = (
        model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and model_type != "xlnet"  # bidirectional, though the library lists it only as a causal LM
    )
    has_decoder = is_decoder_only or config.is_encoder_decoder
    return model_type in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES and not has_decoder


def _find_layer_stacks(body: nn.Module) -> list[nn.ModuleList]:
    """Return the largest module list of `body`, and those of the same length: XLM has one for each part of a layer."""
    stacks = list(_iterate_outermost_lists(body)) or [nn.ModuleList([body])]
    largest = max(stacks, key=lambda stack: sum(weight.numel() for weight in stack.parameters()))
    return [stack for stack in stacks if len(stack) == len(largest)]


def _iterate_outermost_lists(module: nn.Module) -> Iterator[nn.ModuleList]:
    for child in module.children():
        yield from [child] if isinstance(child, nn.ModuleList) else _iterate_outermost_lists(child)


def _set_trainable(modules: Iterable[nn.Module], is_trainable: bool) -> None:
    for module in modules:
        module.requires_grad_(is_trainable)
