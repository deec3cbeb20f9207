"""Layers and pooling functions that ignore padding, so that a text's output does not depend on its batch."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from blindrun_baselines.neural.kernels import apply_dropout


class Dropout(nn.Dropout):
    def forward(self, values: Tensor) -> Tensor:
        return apply_dropout(values, self.p, self.training)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation that uses the running statistics for a batch of one row, which has no variance."""

    def forward(self, values: Tensor) -> Tensor:
        if len(values) > 1:
            return super().forward(values)
        return functional.batch_norm(values, self.running_mean, self.running_var, self.weight, self.bias)


class NgramConvolution(nn.Conv1d):
    """A convolution with ReLU over the n tokens that start at each position. Padding must be zeros."""

    def forward(self, values: Tensor) -> Tensor:
        padded_values = functional.pad(values, (0, 0, 0, self.kernel_size[0] - 1))
        # A channels-last image is a view of the input, so nothing is copied.
        image = padded_values[:, None].permute(0, 3, 1, 2)
        return functional.conv2d(image, self.weight[:, :, None], self.bias)[:, :, 0].mT.relu()


def compute_masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask[..., None], 0).sum(1, dtype=torch.float32) / mask.sum(1, keepdim=True)


def compute_masked_max(values: Tensor, mask: Tensor) -> Tensor:
    return values.masked_fill(~mask[..., None], -torch.inf).max(1).values


def create_word_embedding(vocabulary_size: int, embedding_size: int) -> nn.Embedding:
    """Return an embedding layer with small uniform weights, as in Keras, and zeros for padding.

    With torch's N(0, 1) initialisation, a rare word's embedding stays noise.
    """
    embedding = nn.Embedding(vocabulary_size, embedding_size, padding_idx=0)
    with torch.no_grad():
        embedding.weight.uniform_(-0.05, 0.05)[0] = 0
    return embedding
