"""Batching by length, which minimises padding, and padding of batches."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from blindrun_baselines.neural.hardware import copy_to_device, get_device

RowIndices = NDArray[np.intp]

TOKEN_BUDGET = {"cpu": 1024, "cuda": 32_768}
LENGTH_JITTER = 0.1


def batch_by_token_budget(lengths: Sequence[int], budget: int | None = None) -> list[RowIndices]:
    """Return batches of indices into `lengths`, longest first.

    A batch has at most `budget` tokens after padding, or a single text. Empty texts count as no tokens.
    """
    budget = budget or TOKEN_BUDGET[get_device().type]
    order = np.argsort(np.negative(lengths), kind="stable")
    batches, start = [], 0
    while start < len(order):
        max_length = lengths[int(order[start])]
        batch_size = max(1, budget // max_length) if max_length else len(order)
        batches.append(order[start : start + batch_size])
        start += batch_size
    return batches


def create_shuffled_batches(lengths: Sequence[int], batch_size: int, rng: np.random.Generator) -> list[RowIndices]:
    """Return one epoch's batches of indices into `lengths`, grouped by similar length and in random order.

    The length jitter changes the batches' members in each epoch. Equal lengths give a plain shuffle.
    """
    order = np.argsort((np.asarray(lengths) + 1) * rng.uniform(1 - LENGTH_JITTER, 1 + LENGTH_JITTER, len(lengths)))
    batches = np.array_split(order, -(-len(order) // batch_size))
    return [batches[index] for index in rng.permutation(len(batches))]


class BatchLayout:
    """The positions of the tokens of texts with `lengths`, in a padded batch and in a packed one without padding.

    Indices are computed on the host and copied once, because selecting by a mask would synchronise with a GPU.
    """

    def __init__(self, lengths: Sequence[int]) -> None:
        self._lengths, self.width = np.asarray(lengths), max(lengths)
        self._host_mask = np.arange(self.width) < self._lengths[:, None]
        self._has_padding = min(lengths) < self.width

    @cached_property
    def mask(self) -> torch.Tensor:
        """The padded batch's mask, which is false at padding."""
        return copy_to_device(self._host_mask)

    @cached_property
    def token_indices(self) -> torch.Tensor:
        """The index of each token in the flattened padded batch."""
        return copy_to_device(np.flatnonzero(self._host_mask))

    @cached_property
    def first_token_indices(self) -> torch.Tensor:
        """The index of each text's first token in the packed batch."""
        return copy_to_device(self._lengths.cumsum() - self._lengths)

    def pack_tokens(self, padded: torch.Tensor) -> torch.Tensor:
        """Return one row for each token of the batch `padded`."""
        rows = padded.flatten(0, 1)
        return rows.index_select(0, self.token_indices) if self._has_padding else rows

    def unpack_tokens(self, tokens: torch.Tensor) -> torch.Tensor:
        """Invert `pack_tokens`: return `tokens` as a batch that is padded with zeros."""
        if self._has_padding:
            tokens = tokens.new_zeros(self._host_mask.size, tokens.shape[1]).index_copy_(0, self.token_indices, tokens)
        return tokens.unflatten(0, self._host_mask.shape)


def pad_batch(
    sequences: Sequence[torch.Tensor], rows: RowIndices, padding_value: float = 0
) -> tuple[torch.Tensor, BatchLayout]:
    """Return the `rows` of `sequences` as one padded tensor on the device, and its layout."""
    selected = [sequences[row] for row in rows]
    values = pad_sequence(selected, batch_first=True, padding_value=padding_value)
    return copy_to_device(values), BatchLayout([len(sequence) for sequence in selected])
