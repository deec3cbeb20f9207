"""GPU selection, and a check that a container can open each selected GPU."""

import os
import secrets
from contextlib import closing

import docker
from docker.errors import APIError

from blindrun_runners.engine import docker_api, nvml
from blindrun_runners.engine.nvml import Gpu
from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox.container import HARDENED_HOST_CONFIG, build_device_requests
from blindrun_runners.sandbox.minimal_images import DEVICE_PROBE_IMAGE
from blindrun_runners.sandbox.resource_tracker import ResourceTracker

# By a substring of the engine's error message. The first match applies.
HINTS = {
    "config.json: permission denied": (
        "With userns-remap, NVIDIA's CDI hook runs as the container's root and cannot enter Docker's exec root. "
        "Start dockerd with --containerd=/run/containerd/containerd.sock, or after each boot run `chmod o+x` on the "
        "exec root and its `containerd` directory"
    ),
    "unresolvable CDI devices": (
        "The CDI specification does not list this UUID. Regenerate it with `nvidia-ctk cdi generate "
        "--device-name-strategy=index --device-name-strategy=uuid --output=/var/run/cdi/nvidia.yaml`"
    ),
    **dict.fromkeys(
        ("could not select device driver", "failed to discover GPU vendor"),
        "Install the NVIDIA Container Toolkit and restart Docker",
    ),
}
DEFAULT_HINT = "Check that `docker run --gpus all` works"


def select_gpus(gpus: list[Gpu], visible_devices: str | None) -> list[Gpu]:
    """Filter `gpus` by `visible_devices`, which lists indices or UUID prefixes as CUDA_VISIBLE_DEVICES does."""
    if visible_devices is None:
        return gpus
    names = [name.strip() for name in visible_devices.split(",")]
    uuid_prefixes = tuple(name for name in names if name.startswith("GPU-"))
    return [gpu for index, gpu in enumerate(gpus) if str(index) in names or gpu.uuid.startswith(uuid_prefixes)]


def get_usable_gpus(client: docker.DockerClient) -> list[Gpu]:
    """Return this machine's GPUs, or those in CUDA_VISIBLE_DEVICES, after a container has opened each of them."""
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = [] if visible_devices == "" else select_gpus(nvml.list_gpus(), visible_devices)
    for gpu in gpus:
        check_gpu(client, gpu)
    return gpus


def check_gpu(client: docker.DockerClient, gpu: Gpu) -> None:
    """Raise EngineError, with a hint that fits the cause, unless a container that requests `gpu` can open it."""
    with docker_api.translate_engine_errors("check a GPU"):
        try:
            if can_open_device(client, gpu.device_path, (gpu.uuid,)):
                return
            error_message = f"it cannot open {gpu.device_path}"
        except APIError as error:
            error_message = docker_api.get_error_message(error)
    raise EngineError(
        f"A container cannot use the GPU {gpu.uuid}: {error_message}. {get_hint(error_message)}. "
        "To run without GPUs, set CUDA_VISIBLE_DEVICES to an empty string."
    )


def get_hint(error_message: str) -> str:
    return next((hint for substring, hint in HINTS.items() if substring in error_message), DEFAULT_HINT)


def can_open_device(client: docker.DockerClient, device_path: str, gpu_uuids: tuple[str, ...] = ()) -> bool:
    """Return whether a container that requests `gpu_uuids` can open `device_path` for reading and writing."""
    with closing(ResourceTracker(client, f"check-{secrets.token_hex(8)}")) as tracker:
        name = tracker.generate_name("check")
        host_config = {
            **HARDENED_HOST_CONFIG,
            "NetworkMode": "none",
            "DeviceRequests": build_device_requests(gpu_uuids),
        }
        config = {"Cmd": [device_path], "Labels": tracker.labels, "HostConfig": host_config}
        DEVICE_PROBE_IMAGE.create_container(client, docker_api.get_architecture(client), name, config)
        client.api.start(name)
        return client.api.wait(name)["StatusCode"] == 0
