"""Salient words by integrated gradients (thesis §3.4).

Captum is not used, because it synchronises with the device in each batch of steps.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from numpy.polynomial.legendre import leggauss

from blindrun_baselines.keywords.subwords import align_words
from blindrun_baselines.neural.batches import RowIndices
from blindrun_baselines.neural.hardware import copy_to_device
from blindrun_baselines.neural.training import run_inference
from blindrun_baselines.neural.transformer import Transformer

STEP_BATCH_SIZE = 32


def compute_attributions(
    network: Transformer, tokens: Sequence[torch.Tensor], output_index: int, step_count: int
) -> list[np.ndarray]:
    """Return each text's token attributions for the probability at `output_index`, against a baseline of padding.

    The integral is a Gauss-Legendre quadrature with `step_count` points.
    """
    points, point_weights = leggauss(step_count)  # for the interval from -1 to 1
    quadrature = copy_to_device(np.stack([points + 1, point_weights], dtype=np.float32) / 2)[..., None, None]

    def integrate_gradients(rows: RowIndices) -> torch.Tensor:
        ids = tokens[rows.item()].repeat(2, 1)
        ids[1, 1:-1] = network.tokenizer.pad_token_id
        states, baseline = network.embed_tokens(copy_to_device(ids))
        difference, integral = states - baseline, torch.zeros_like(states)
        for fractions, weights in quadrature.split(STEP_BATCH_SIZE, dim=1):
            path = (baseline + fractions * difference).requires_grad_()
            with torch.enable_grad():
                probabilities = network(list(path), np.arange(len(path))).softmax(-1)
                [gradients] = torch.autograd.grad(probabilities[:, output_index].sum(), path)
            integral += (weights * gradients).sum(0)
        return (integral * difference).sum(-1)

    lengths = [len(row) for row in tokens]
    attributions = run_inference(
        network,
        integrate_gradients,
        lengths,
        output_lengths=lengths,
        title="Integrating gradients",
        token_budget=1,  # one text at a time, whose steps are the batch
        mixed_precision=False,
    )
    return [row.numpy() for row in attributions]


def compute_salience(
    network: Transformer, texts: Sequence[str], output_index: int, step_count: int
) -> dict[str, float]:
    """Return the sum of each word's attributions. Each text's are L2-normalised, as in Transformers-Interpret."""
    sums: dict[str, float] = defaultdict(float)
    attributions = compute_attributions(network, network.tokenise(texts), output_index, step_count)
    for token_attributions, words in zip(attributions, align_words(network, texts), strict=True):
        for word, positions in words:
            sums[word] += float(token_attributions[positions].sum() / (np.linalg.norm(token_attributions) or 1))
    return sums
