"""The LSTM, BiLSTM and Transformer heads of frozen-sequence, and the network of keyword-lstm."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from blindrun_baselines.neural.layers import Dropout, compute_masked_max, compute_masked_mean, create_word_embedding

MAX_ATTENTION_HEADS = 8


class RecurrentHead(nn.Module):
    """An LSTM or BiLSTM that returns the concatenated last states of its directions.

    The backward direction reads reversed sequences, because packed sequences cannot use the CPU's fused LSTM kernel.
    """

    def __init__(self, input_size: int, hidden_size: int, layer_count: int, direction_count: int) -> None:
        super().__init__()
        self.output_size, self.direction_count = hidden_size * direction_count, direction_count
        layer_input_sizes = [input_size] + [self.output_size] * (layer_count - 1)
        self.cells = nn.ModuleList(
            nn.LSTM(size, hidden_size, batch_first=True) for size in layer_input_sizes for _ in range(direction_count)
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        text_indices, last_positions = torch.arange(len(mask), device=mask.device), mask.sum(1) - 1
        reversed_indices = (
            text_indices[:, None],
            (last_positions[:, None] - torch.arange(mask.shape[1], device=mask.device)) % mask.shape[1],
        )
        outputs: list[Tensor] = []
        for cell_index in range(0, len(self.cells), self.direction_count):
            if outputs:
                states = torch.cat([outputs[0], *(backward[reversed_indices] for backward in outputs[1:])], -1)
            outputs = [
                self.cells[cell_index + direction](states[reversed_indices] if direction else states)[0]
                for direction in range(self.direction_count)
            ]
        return torch.cat([output[text_indices, last_positions] for output in outputs], -1)


class TransformerHead(nn.Module):
    """A Transformer encoder with mean pooling. It adds sinusoidal position encodings, which fastText vectors lack."""

    def __init__(self, input_size: int, hidden_size: int, layer_count: int, dropout: float) -> None:
        super().__init__()
        self.output_size = hidden_size
        head_count = max(count for count in range(1, MAX_ATTENTION_HEADS + 1) if hidden_size % count == 0)
        self.projection = nn.Linear(input_size, hidden_size)
        self.norm = nn.LayerNorm(hidden_size)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(hidden_size, head_count, 2 * hidden_size, dropout, batch_first=True)
            for _ in range(layer_count)
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        positions, columns = (torch.arange(count, device=mask.device) for count in (mask.shape[1], self.output_size))
        angles = positions[:, None] / 10_000 ** (columns // 2 * 2 / self.output_size) + columns % 2 * torch.pi / 2
        states = self.norm(self.projection(states).float()) + angles.sin()
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=~mask)
        return compute_masked_mean(states, mask)


class SequenceNetwork(nn.Module):
    """The network of frozen-sequence: the sequence encoder that `head` names, then a classifier."""

    def __init__(
        self, input_size: int, class_count: int, *, head: str, hidden_size: int, layer_count: int, dropout: float
    ) -> None:
        super().__init__()
        kind, _, deep = head.partition("-")
        self.encoder: TransformerHead | RecurrentHead
        if kind == "transformer":
            self.encoder = TransformerHead(input_size, hidden_size, layer_count, dropout)
        else:
            self.encoder = RecurrentHead(
                input_size, hidden_size, layer_count, direction_count=2 if kind == "bilstm" else 1
            )
        dense = [nn.ReLU(), nn.Linear(hidden_size, hidden_size)] if deep else []
        self.output = nn.Sequential(
            Dropout(dropout),
            nn.Linear(self.encoder.output_size, hidden_size),
            *dense,
            nn.Linear(hidden_size, class_count),
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        return self.output(self.encoder(states.float(), mask))


class KeywordLstmNetwork(nn.Module):
    """The network of keyword-lstm: a classifier over an LSTM's output and the text's similarity to each keyword."""

    def __init__(
        self,
        vocabulary_size: int,
        class_count: int,
        keywords: Sequence[np.ndarray],
        *,
        embedding_size: int,
        hidden_size: int,
        dropout: float,
    ) -> None:
        super().__init__()
        self.embedding, self.dropout = create_word_embedding(vocabulary_size, embedding_size), Dropout(dropout)
        self.recurrent = RecurrentHead(embedding_size, hidden_size, 1, 1)
        self.output = nn.Linear(hidden_size + len(keywords), class_count)
        self.keywords = nn.Buffer(torch.zeros(len(keywords), max(map(len, keywords), default=1), dtype=torch.long))
        for row, word_indices in zip(self.keywords, keywords, strict=True):
            row[: len(word_indices)] = torch.as_tensor(word_indices)

    def compute_similarities(self, vectors: Tensor, mask: Tensor) -> Tensor:
        """Return each text's highest cosine between one of its word `vectors` and each keyword.

        The vector of a phrase is the sum of its words' vectors.
        """
        keywords = functional.normalize(self.embedding(self.keywords).sum(1))
        return compute_masked_max(functional.normalize(vectors, dim=-1) @ keywords.T, mask)

    def forward(self, word_indices: Tensor, mask: Tensor) -> Tensor:
        vectors = self.embedding(word_indices)
        return self.output(
            torch.cat([self.recurrent(self.dropout(vectors), mask), self.compute_similarities(vectors, mask)], 1)
        )
