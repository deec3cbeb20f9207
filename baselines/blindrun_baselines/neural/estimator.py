"""Fitting a small network and computing its logits. Between calls it stays on the CPU, so that it can be saved."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils.class_weight import compute_sample_weight
from torch import nn
from torch.nn import functional

from blindrun_baselines.classical.features import Matrix
from blindrun_baselines.neural.batches import RowIndices, batch_by_token_budget, pad_batch
from blindrun_baselines.neural.hardware import copy_to_device, get_device, use_seed
from blindrun_baselines.neural.training import Schedule, run_inference, train_network

TOKEN_BUDGET = 4096

# A loss term of a batch's embeddings and targets. The targets are on the host, so selecting by them does not block.
Penalty = Callable[[torch.Tensor, NDArray[np.intp]], torch.Tensor]


@dataclass(frozen=True)
class NetworkInputs:
    """The inputs of a network, as the length of each row and a function that builds a batch on the device."""

    lengths: list[int]
    get_batch: Callable[[RowIndices], tuple[Any, ...]]  # returns the network's arguments for these rows
    width: int = 0  # the dimension of an input vector

    @classmethod
    def from_sequences(cls, rows: Sequence[Any], *, with_layout: bool = False) -> NetworkInputs:
        """Wrap `rows` of word indices or token vectors, none empty.

        A batch is a padded tensor and its mask, or its `BatchLayout` if `with_layout` is true.
        """
        tensors = [torch.as_tensor(row) for row in rows]

        def get_batch(indices: RowIndices) -> tuple[Any, ...]:
            values, layout = pad_batch(tensors, indices)
            return values, layout if with_layout else layout.mask

        return cls([len(row) for row in tensors], get_batch, tensors[0].shape[-1])

    @classmethod
    def from_vectors(cls, matrix: Matrix) -> NetworkInputs:
        """Wrap a dense or sparse `matrix` with one feature vector for each text."""

        def get_batch(rows: RowIndices) -> tuple[torch.Tensor]:
            values = matrix[rows] if isinstance(matrix, np.ndarray) else matrix[rows].toarray()
            return (copy_to_device(torch.as_tensor(values, dtype=torch.float32)),)

        return cls([1] * matrix.shape[0], get_batch, matrix.shape[1])

    def select_rows(self, rows: RowIndices) -> NetworkInputs:
        """Return the inputs at the indices `rows`."""
        return replace(
            self, lengths=[self.lengths[row] for row in rows], get_batch=lambda indices: self.get_batch(rows[indices])
        )


def fit_network(
    build_network: Callable[[], nn.Module],
    inputs: NetworkInputs,
    targets: NDArray[np.intp],
    validation_mask: NDArray[np.bool_],
    schedule: Schedule,
    *,
    balanced: bool,
    seed: int,
    penalty: Penalty | None = None,
) -> nn.Module:
    """Train the network that `build_network` returns, and return it on the CPU.

    The rows in `validation_mask` are used only for early stopping. With a `penalty`, the network must have an `embed`
    method and a `head` module.
    """
    with use_seed(seed):
        network: Any = build_network()
    weights = compute_sample_weight("balanced" if balanced else None, targets).astype(np.float32)
    training_indices, validation_indices = np.flatnonzero(~validation_mask), np.flatnonzero(validation_mask)

    def compute_losses(rows: RowIndices) -> torch.Tensor:
        penalty_term: torch.Tensor | float = 0.0
        if penalty and network.training:
            embeddings = network.embed(*inputs.get_batch(rows))
            logits, penalty_term = network.head(embeddings), penalty(embeddings, targets[rows])
        else:
            logits = network(*inputs.get_batch(rows))
        losses = functional.cross_entropy(logits.float(), copy_to_device(targets[rows]), reduction="none")
        return losses * copy_to_device(weights[rows]) + penalty_term

    def compute_validation_loss() -> float:
        batches = batch_by_token_budget(inputs.select_rows(validation_indices).lengths, TOKEN_BUDGET)
        return torch.cat([compute_losses(validation_indices[rows]) for rows in batches]).mean().item()

    # No mixed precision on a GPU: networks this small gain little, and cuDNN would run an LSTM in float16 without loss
    # scaling.
    schedule = replace(schedule, mixed_precision=schedule.mixed_precision and get_device().type == "cpu")
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        train_network(
            network,
            lambda rows: compute_losses(training_indices[rows]).mean(),
            inputs.select_rows(training_indices).lengths,
            schedule,
            seed=seed,
            compute_validation_loss=compute_validation_loss if len(validation_indices) else None,
        )
    return network.cpu()


def compute_logits(network: nn.Module, inputs: NetworkInputs) -> NDArray[np.float64]:
    """Return the logits of `network` for `inputs`.

    They are computed in float32, where batching changes only the last digits.
    """
    network_copy = deepcopy(network)
    rows = run_inference(
        network_copy,
        lambda rows: network_copy(*inputs.get_batch(rows)),
        inputs.lengths,
        token_budget=TOKEN_BUDGET,
        mixed_precision=False,
    )
    return torch.stack(rows).double().numpy()
