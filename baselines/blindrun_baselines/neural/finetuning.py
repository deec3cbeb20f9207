"""Fine-tuning a transformer as a classifier or as a masked language model, and predicting with it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from blindrun_baselines.neural.batches import RowIndices
from blindrun_baselines.neural.hardware import copy_to_device
from blindrun_baselines.neural.training import Schedule, compute_probabilities, run_inference, train_network
from blindrun_baselines.neural.transformer import Transformer

MASKED_FRACTION = 0.15


def create_finetuning_schedule(epochs: int, batch_size: int, learning_rate: float) -> Schedule:
    """Return a schedule with 10% linear warm-up, linear decay and gradient clipping."""
    return Schedule(
        epochs=epochs, batch_size=batch_size, learning_rate=learning_rate, warmup_fraction=0.1, max_gradient_norm=1.0
    )


def train_classifier(
    network: Transformer,
    inputs: Sequence[torch.Tensor],
    targets: Sequence[int] | np.ndarray,
    schedule: Schedule,
    *,
    seed: int,
    start_layer: int = 0,
    title: str = "Fine-tuning",
) -> list[float]:
    """Train `network` on `inputs` and `targets` from `start_layer` up, and return each epoch's mean loss."""
    target_array = np.asarray(targets)

    def compute_loss(rows: RowIndices) -> torch.Tensor:
        return functional.cross_entropy(network(inputs, rows, start_layer), copy_to_device(target_array[rows]))

    return train_network(network, compute_loss, [len(row) for row in inputs], schedule, seed=seed, title=title)


def predict_probabilities(network: Transformer, inputs: Sequence[torch.Tensor], start_layer: int = 0) -> np.ndarray:
    """Return the class probabilities for `inputs`, which are token ids or precomputed for `start_layer`."""
    return compute_probabilities(
        run_inference(network, lambda rows: network(inputs, rows, start_layer), [len(row) for row in inputs])
    )


def compute_token_logits(network: Transformer, inputs: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """Return the logits of the mean-pooled `network` at each token of `inputs`. Their mean is its output."""

    def forward(rows: RowIndices) -> torch.Tensor:
        return network.classifier(network.compute_last_states(inputs, rows)[0]).float()

    lengths = [len(row) for row in inputs]
    return [logits.numpy() for logits in run_inference(network, forward, lengths, output_lengths=lengths)]


def train_masked_lm(network: Transformer, texts: Sequence[str], schedule: Schedule, *, seed: int) -> list[float]:
    """Train `network` on `texts` with BERT's masked-LM objective, and return each epoch's mean loss.

    Of the selected tokens, 80% are masked, 10% are replaced at random and 10% are unchanged.
    """
    network.require_masked_lm_head()
    tokenizer = network.tokenizer
    special_ids = torch.tensor(sorted({tokenizer.cls_token_id, tokenizer.sep_token_id} - {None}))
    tokens = [ids for ids in network.tokenise(texts) if not torch.isin(ids, special_ids).all()]

    def compute_loss(rows: RowIndices) -> torch.Tensor:
        originals, corrupted, prediction_masks = [tokens[row] for row in rows], [], []
        for ids in originals:
            selection_draws = torch.rand(len(ids)).masked_fill(torch.isin(ids, special_ids), 2)
            is_selected = selection_draws <= selection_draws.min().clamp(min=MASKED_FRACTION)
            corruption_draws = torch.rand(len(ids))
            replacements = torch.where(
                corruption_draws < 0.8, tokenizer.mask_token_id, torch.randint_like(ids, len(tokenizer))
            )
            corrupted.append(torch.where(is_selected & (corruption_draws < 0.9), replacements, ids))
            prediction_masks.append(is_selected)
        logits = network.compute_masked_lm_logits(corrupted, np.arange(len(rows)), prediction_masks)
        return functional.cross_entropy(logits, copy_to_device(torch.cat(originals)[torch.cat(prediction_masks)]))

    if not tokens:
        return []
    return train_network(
        network, compute_loss, [len(ids) for ids in tokens], schedule, seed=seed, title="Masked-LM training"
    )
