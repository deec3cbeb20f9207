"""Domain adaptation: masked-LM training of a whole encoder on external posts, with PAN's placeholders as new tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from blindrun_baselines.data.preprocessing import MASKS, mask_post
from blindrun_baselines.neural.finetuning import create_finetuning_schedule, train_masked_lm
from blindrun_baselines.neural.hardware import get_precision, use_seed
from blindrun_baselines.neural.pretrained import compute_cache_key
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.neural.transformer import Transformer, Weights, load_transformer
from blindrun_baselines.reuse import cache_per_text, cache_stage, compute_fingerprint


@dataclass(frozen=True)
class AdaptedEncoder:
    """An adapted encoder, stored as bfloat16 weight deltas from the pretrained `model`."""

    model: str
    max_tokens: int
    cache_key: str
    weight_deltas: Weights

    def load_network(self) -> Transformer:
        """Load the pretrained model and add the weight deltas."""
        network = load_with_placeholder_tokens(self.model, self.max_tokens)
        with torch.no_grad():
            for name, weight in network.body.named_parameters():
                weight += self.weight_deltas[name].to(weight)
        return network

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return the mean-pooled embedding of each of `texts`."""

        def encode_texts(uncached_texts: list[str]) -> list[NDArray[np.float32]]:
            network = self.load_network()
            tokens = network.tokenise(uncached_texts)
            lengths = [len(row) for row in tokens]
            vectors = run_inference(
                network, lambda rows: network.compute_mean_states(tokens, rows), lengths, title="Encoding"
            )
            return [vector.numpy() for vector in vectors]

        return np.stack(
            cache_per_text(
                compute_fingerprint(self.cache_key, get_precision()), [mask_post(text) for text in texts], encode_texts
            )
        )


def adapt_encoder(
    model: str, posts: Sequence[str], *, max_tokens: int, epochs: int, batch_size: int, learning_rate: float, seed: int
) -> AdaptedEncoder:
    """Train `model` as a masked LM on `posts`. The result is cached inside `reusing`."""

    def compute_deltas() -> Weights:
        network = load_with_placeholder_tokens(model, max_tokens).requires_grad_(True)
        initial_weights = {
            name: weight.detach().to("cpu", copy=True) for name, weight in network.body.named_parameters()
        }
        schedule = create_finetuning_schedule(epochs, batch_size, learning_rate)
        train_masked_lm(network, [mask_post(post) for post in posts], schedule, seed=seed)
        return {
            name: (weight.detach().cpu() - initial_weights[name]).bfloat16()
            for name, weight in network.body.named_parameters()
        }

    cache_key = "adapted-" + compute_cache_key(model, max_tokens, epochs, batch_size, learning_rate, seed, posts)
    return AdaptedEncoder(model, max_tokens, cache_key, cache_stage(cache_key, compute_deltas))


def load_with_placeholder_tokens(model: str, max_tokens: int) -> Transformer:
    """Load `model` with one new token for each placeholder, initialised to the mean of the other embeddings."""
    network = load_transformer(model, 1, max_tokens=max_tokens, mean_pooled=True)
    with use_seed(0):
        network.add_tokens(list(MASKS))
    return network
