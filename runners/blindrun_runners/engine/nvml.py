"""The machine's NVIDIA GPUs, as the driver's management library (NVML) reports them."""

from contextlib import suppress
from typing import Any, NamedTuple

import pynvml

from blindrun_runners.errors import EngineError
from blindrun_runners.transport.protocol import GpuProperties

# NVML's brand constants, as NVIDIA_REQUIRE_* expressions spell them.
BRAND_NAMES = {
    pynvml.NVML_BRAND_QUADRO: "quadro",
    pynvml.NVML_BRAND_TESLA: "tesla",
    pynvml.NVML_BRAND_NVS: "nvs",
    pynvml.NVML_BRAND_GRID: "grid",
    pynvml.NVML_BRAND_GEFORCE: "geforce",
    pynvml.NVML_BRAND_TITAN: "titan",
    pynvml.NVML_BRAND_NVIDIA_VAPPS: "vapps",
    pynvml.NVML_BRAND_NVIDIA_VPC: "vpc",
    pynvml.NVML_BRAND_NVIDIA_VCS: "vcs",
    pynvml.NVML_BRAND_NVIDIA_VWS: "vws",
    pynvml.NVML_BRAND_NVIDIA_CLOUD_GAMING: "cloudgaming",
    pynvml.NVML_BRAND_QUADRO_RTX: "quadrortx",
    pynvml.NVML_BRAND_NVIDIA_RTX: "nvidiartx",
    pynvml.NVML_BRAND_NVIDIA: "nvidia",
    pynvml.NVML_BRAND_GEFORCE_RTX: "geforcertx",
    pynvml.NVML_BRAND_TITAN_RTX: "titanrtx",
}


class Gpu(NamedTuple):
    uuid: str
    device_path: str
    brand: str
    properties: GpuProperties


def list_gpus() -> list[Gpu]:
    """Return the GPUs in the order of nvidia-smi, or an empty list if there is no NVIDIA driver."""
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError_LibraryNotFound, pynvml.NVMLError_DriverNotLoaded:
        return []
    except pynvml.NVMLError as error:
        raise EngineError(f"NVML could not be initialised: {error}. Check `nvidia-smi`.") from error
    try:
        return [_read_gpu(pynvml.nvmlDeviceGetHandleByIndex(index)) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError as error:
        raise EngineError(f"NVML could not query a GPU: {error}. Check `nvidia-smi`.") from error
    finally:
        pynvml.nvmlShutdown()


def _read_gpu(handle: Any) -> Gpu:
    memory_mb = None
    # NVML reports no total for a GPU that shares the system's memory, nor without privileges in MIG mode.
    with suppress(pynvml.NVMLError_NotSupported, pynvml.NVMLError_NoPermission):
        memory_mb = pynvml.nvmlDeviceGetMemoryInfo(handle).total >> 20
    cuda_major, cuda_minor = divmod(pynvml.nvmlSystemGetCudaDriverVersion() // 10, 100)  # 12080 is 12.8
    properties = GpuProperties(
        model=pynvml.nvmlDeviceGetName(handle),
        memory_mb=memory_mb,
        compute_capability="{}.{}".format(*pynvml.nvmlDeviceGetCudaComputeCapability(handle)),
        driver_version=pynvml.nvmlSystemGetDriverVersion(),
        cuda_version=f"{cuda_major}.{cuda_minor}",
    )
    return Gpu(
        uuid=pynvml.nvmlDeviceGetUUID(handle),
        device_path=f"/dev/nvidia{pynvml.nvmlDeviceGetMinorNumber(handle)}",
        brand=BRAND_NAMES.get(pynvml.nvmlDeviceGetBrand(handle), "unknown"),
        properties=properties,
    )
