"""Faster implementations of the linear layer and of dropout for a CPU, and of attention masks for a GPU."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from blindrun_baselines.neural.hardware import get_device, get_precision

MIN_CONVOLUTION_ROWS = 512  # below this, reordering the weights costs more than the convolution gains
ASYNCHRONOUS_ATTENTION = "blindrun_asynchronous"


class ConvolvedLinear(nn.Linear):
    """A linear layer computed as a 1x1 convolution.

    torch runs float32 matrix products in MKL and convolutions in oneDNN, which is twice as fast on AMD processors.
    """

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        if values.numel() < MIN_CONVOLUTION_ROWS * self.in_features:
            return super().forward(values)
        image = values.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        kernel = self.weight.view(self.out_features, 1, 1, self.in_features).permute(0, 3, 1, 2)
        return functional.conv2d(image, kernel, self.bias).permute(0, 2, 3, 1).reshape(*values.shape[:-1], -1)


def optimise_linear_layers(network: nn.Module) -> None:
    """Turn the linear layers of `network` into `ConvolvedLinear`, when running in float32 on a CPU with AVX-512."""
    if get_device().type == "cpu" and get_precision() == torch.float32 and torch.cpu.get_capabilities().get("avx512_f"):
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = ConvolvedLinear


def optimise_attention(model: Any) -> None:
    """On a GPU, make the transformers `model` build its attention mask without reading it.

    The library tests whether a mask is all true in each forward pass, which synchronises with the device.
    """
    if get_device().type == "cpu":
        return
    from transformers import AttentionInterface, AttentionMaskInterface
    from transformers.masking_utils import eager_mask, sdpa_mask

    def build_mask(mask_builder: Callable[..., Any], /, **arguments: Any) -> Any:
        return mask_builder(**arguments | {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False})

    # Each model has its own eager attention, which no other name can select, so its mask is replaced for all models.
    AttentionMaskInterface.register("eager", partial(build_mask, eager_mask))
    if model.config._attn_implementation == "sdpa":
        AttentionInterface.register(ASYNCHRONOUS_ATTENTION, AttentionInterface()["sdpa"])
        AttentionMaskInterface.register(ASYNCHRONOUS_ATTENTION, partial(build_mask, sdpa_mask))
        model.set_attn_implementation(ASYNCHRONOUS_ATTENTION)


def apply_dropout(values: torch.Tensor, probability: float, training: bool) -> torch.Tensor:
    """Apply dropout with `probability` to `values`.

    torch draws one random number for each value, on one thread. On a CPU, this uses one 64-bit draw for four values.
    """
    if not training or not probability or not values.is_cpu:
        return functional.dropout(values, probability, training)
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
    keep_mask = draws.view(torch.int16)[: values.numel()].view(values.shape) >= round(probability * 2**16) - 2**15
    return values * keep_mask * (1 / (1 - probability))
