"""Selection of the device (CPU or GPU), the thread count and the floating-point precision, copies, and seeding."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import torch

from blindrun_baselines.core.errors import BaselineError

PRECISIONS = {"bfloat16": torch.bfloat16, "float32": torch.float32}
DEVICE_DIRECTORY = Path("/dev")


@cache
def get_device() -> torch.device:
    """Return the GPU if there is one, or else the CPU. The first call also limits torch's threads and caches."""
    # oneDNN and torch each cache 1,024 kernels. Nearly every batch has a new shape, so the caches waste gigabytes.
    for variable_name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable_name, "32")
    # torch counts the host's cores; joblib also reads the container's CPU limit.
    torch.set_num_threads(min(torch.get_num_threads(), joblib.cpu_count()))
    if not (torch.cuda.is_available() or is_gpu_assigned()):
        return torch.device("cpu")
    _check_cuda()
    return torch.device("cuda")


def is_gpu_assigned() -> bool:
    """Return whether this is a sandboxed run with a GPU that CUDA_VISIBLE_DEVICES does not hide.

    NVIDIA_VISIBLE_DEVICES does not show that, because NVIDIA's CDI specification overwrites it with `void`.
    """
    if "TIRA_OUTPUT_DIR" not in os.environ or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    return any(DEVICE_DIRECTORY.glob("nvidia[0-9]*"))


def describe_device() -> str:
    """Return the device's name and the precision, for the log."""
    name = torch.cuda.get_device_name() if get_device().type == "cuda" else f"CPU, threads: {torch.get_num_threads()}"
    return f"{name}, {str(get_precision()).removeprefix('torch.')}, torch {torch.__version__}"


def _check_cuda() -> None:
    """Launch a kernel: `torch.cuda.is_available` gives no reason, and is true for a GPU that the build lacks."""
    try:
        torch.ones(1, device="cuda").item()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA raises AssertionError
        reason = str(error).strip().partition("\n")[0].removesuffix(".")
        raise BaselineError(
            f"torch {torch.__version__} cannot use the GPU: {reason}. Install a CUDA build of torch that supports the "
            "GPU and its driver. To use the CPU, choose a resource class without GPUs, or set CUDA_VISIBLE_DEVICES to "
            "an empty string."
        ) from error


def get_precision() -> torch.dtype:
    """Return BLINDRUN_PRECISION's dtype, or else bfloat16 if the hardware supports it natively, or else float32.

    Emulated bfloat16 is slower than float32.
    """
    if requested := os.environ.get("BLINDRUN_PRECISION", "").lower():
        if requested not in PRECISIONS:
            raise BaselineError(f"BLINDRUN_PRECISION must be {' or '.join(PRECISIONS)}, not {requested!r}.")
        return PRECISIONS[requested]
    if get_device().type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = any(torch.cpu.get_capabilities().get(feature) for feature in ("avx512_bf16", "amx_bf16"))
    return torch.bfloat16 if is_native else torch.float32


def copy_to_device(values: torch.Tensor | np.ndarray) -> torch.Tensor:
    """Return `values` on the device, without waiting for it. A plain copy waits for all queued kernels."""
    tensor, device = torch.as_tensor(values), get_device()
    if tensor.is_cpu and device.type == "cuda":
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)


class HostCopy:
    """A copy of `tensor` to the CPU, which runs after the kernels that are already queued."""

    def __init__(self, tensor: torch.Tensor) -> None:
        self._buffer = tensor.to("cpu", non_blocking=True)
        self._event = torch.cuda.current_stream().record_event() if tensor.is_cuda else None

    def wait_for_result(self) -> torch.Tensor:
        """Return the copy. This does not wait for the kernels that were queued after it."""
        if self._event is None:
            return self._buffer
        self._event.synchronize()
        return self._buffer.clone()  # releases the pinned buffer


def use_mixed_precision(enabled: bool = True) -> torch.autocast:
    """Return an autocast context, which is active if `enabled` and the precision is bfloat16."""
    return torch.autocast(get_device().type, torch.bfloat16, enabled=enabled and get_precision() == torch.bfloat16)


@contextmanager
def use_seed(seed: int) -> Iterator[None]:
    """Seed torch with `seed` inside the block, and restore the caller's random state afterwards."""
    with torch.random.fork_rng(devices=[get_device()] if get_device().type == "cuda" else []):
        torch.manual_seed(seed)
        yield
