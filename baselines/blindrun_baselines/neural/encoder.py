"""The frozen text encoder: a sentence embedding for each text, or a hidden state for each token."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sentence_transformers import SentenceTransformer
from transformers import AutoConfig

from blindrun_baselines.neural.batches import RowIndices, pad_batch
from blindrun_baselines.neural.hardware import get_device, get_precision
from blindrun_baselines.neural.kernels import optimise_attention, optimise_linear_layers
from blindrun_baselines.neural.pretrained import (
    LOADING_ARGUMENTS,
    get_max_input_length,
    handle_model_loading,
    tokenise_texts,
    validate_tokenizer,
)
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.reuse import cache_per_text, compute_fingerprint


class Encoder:
    """A frozen transformer. A sentence encoder uses its trained pooling, and any other model mean pooling.

    With `max_layers`, the layers above that number are not loaded.
    """

    def __init__(self, model: str, max_tokens: int = 128, *, max_layers: int = 0) -> None:
        self.model, self.max_tokens, self.max_layers = model, max_tokens, max_layers

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one embedding for each of `texts`."""
        return torch.stack(self._encode(texts, per_token=False)).numpy()

    def encode_tokens(self, texts: Sequence[str]) -> list[torch.Tensor]:
        """Return the last layer's token states for each of `texts`, on the CPU and in the device's precision."""
        return self._encode(texts, per_token=True)

    def _encode(self, texts: Sequence[str], *, per_token: bool) -> list[torch.Tensor]:
        """Return the token states or the embedding of each of `texts`, cached inside `reusing`."""

        def encode_texts(uncached_texts: list[str]) -> list[torch.Tensor]:
            network = _load_model(self.model, get_precision(), self.max_layers)
            max_tokens = min(self.max_tokens, get_max_input_length(network[0].auto_model))
            tokens = tokenise_texts(network.tokenizer, uncached_texts, max_tokens)
            lengths = [len(row) for row in tokens]

            def forward(rows: RowIndices) -> torch.Tensor:
                ids, layout = pad_batch(tokens, rows, network.tokenizer.pad_token_id or 0)
                output = network({"input_ids": ids, "attention_mask": layout.mask.long()})
                if per_token:
                    return layout.pack_tokens(output["token_embeddings"])
                return output["sentence_embedding"].float()

            output_lengths = lengths if per_token else None
            return run_inference(
                network, forward, lengths, output_lengths=output_lengths, title="Encoding", mixed_precision=False
            )

        cache_key = compute_fingerprint(per_token, self.model, self.max_tokens, self.max_layers, get_precision())
        return cache_per_text(cache_key, texts, encode_texts)


@lru_cache(maxsize=1)
def _load_model(model: str, dtype: torch.dtype, max_layers: int) -> Any:
    with handle_model_loading(model):
        arguments = LOADING_ARGUMENTS | {"dtype": dtype}
        is_truncated = max_layers and max_layers < AutoConfig.from_pretrained(model).num_hidden_layers
        overrides = {"num_hidden_layers": max_layers} if is_truncated else None
        network = SentenceTransformer(model, device=str(get_device()), model_kwargs=arguments, config_kwargs=overrides)
        network.to(dtype)
        validate_tokenizer(network.tokenizer)
    optimise_linear_layers(network)
    optimise_attention(network[0].auto_model)
    return network
