"""The networks of shallow-cnn, dense-embedding, ngram-cnn and cbow, and gae's classifier."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from blindrun_baselines.neural.batches import BatchLayout
from blindrun_baselines.neural.layers import (
    BatchNorm,
    Dropout,
    NgramConvolution,
    compute_masked_max,
    compute_masked_mean,
    create_word_embedding,
)

MLP_HIDDEN_SIZES = (128, 128, 256, 512)


class ShallowCnnNetwork(nn.Module):
    """Word embeddings, one convolution, mean or max pooling, and a linear classifier."""

    def __init__(
        self,
        vocabulary_size: int,
        class_count: int,
        *,
        embedding_size: int,
        filter_count: int,
        width: int,
        pooling: str,
        dropout: float,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            create_word_embedding(vocabulary_size, embedding_size),
            Dropout(dropout),
            NgramConvolution(embedding_size, filter_count, width),
        )
        self.pooling = compute_masked_mean if pooling == "mean" else compute_masked_max
        self.output = nn.Linear(filter_count, class_count)

    def forward(self, word_indices: Tensor, mask: Tensor) -> Tensor:
        return self.output(self.pooling(self.layers(word_indices), mask))


class DenseEmbeddingNetwork(nn.Module):
    """Flattened word embeddings into one hidden layer."""

    def __init__(
        self,
        vocabulary_size: int,
        class_count: int,
        *,
        embedding_size: int,
        max_tokens: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding = nn.Sequential(
            create_word_embedding(vocabulary_size, embedding_size), Dropout(dropout), nn.Flatten()
        )
        self.dense = nn.Linear(max_tokens * embedding_size, hidden_size)
        self.output = nn.Sequential(nn.ReLU(), Dropout(dropout), nn.Linear(hidden_size, class_count))

    def forward(self, word_indices: Tensor, mask: Tensor) -> Tensor:
        flat = self.embedding(word_indices)
        # Padding is zeros, so the weights past the batch's longest text would add nothing.
        return self.output(functional.linear(flat, self.dense.weight[:, : flat.shape[1]], self.dense.bias))


class NgramCnnNetwork(nn.Module):
    """Parallel max-pooled convolutions of several `widths` over token states, into one hidden layer."""

    def __init__(
        self,
        input_size: int,
        class_count: int,
        *,
        widths: Sequence[int],
        filter_count: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        # The convolutions can learn any scale and shift, and without them no gradient has to reach the input.
        self.input_layers = nn.Sequential(BatchNorm(input_size, affine=False), Dropout(dropout))
        self.branches = nn.ModuleList(NgramConvolution(input_size, filter_count, width) for width in widths)
        merged_size = filter_count * len(widths)
        self.output = nn.Sequential(
            BatchNorm(merged_size), nn.Linear(merged_size, hidden_size), nn.ReLU(), nn.Linear(hidden_size, class_count)
        )

    def forward(self, states: Tensor, layout: BatchLayout) -> Tensor:
        if not torch.is_autocast_enabled(states.device.type):
            states = states.float()
        states = layout.unpack_tokens(self.input_layers(layout.pack_tokens(states)))
        pooled = [compute_masked_max(branch(states), layout.mask) for branch in self.branches]
        return self.output(torch.cat(pooled, 1).float())


def build_five_layer_mlp(input_size: int, class_count: int, dropout: float) -> nn.Module:
    blocks = [(nn.Linear(*sizes), nn.ReLU(), Dropout(dropout)) for sizes in pairwise((input_size, *MLP_HIDDEN_SIZES))]
    return nn.Sequential(*(layer for block in blocks for layer in block), nn.Linear(MLP_HIDDEN_SIZES[-1], class_count))


def build_two_layer_mlp(input_size: int, hidden_size: int, class_count: int, dropout: float) -> nn.Module:
    return nn.Sequential(
        nn.Linear(input_size, hidden_size), nn.ReLU(), Dropout(dropout), nn.Linear(hidden_size, class_count)
    )
