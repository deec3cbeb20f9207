"""The pause container: an idle container that keeps a run's output volume mounted after the run's container exits.

The run also joins its network namespace, which has only a loopback interface and is slow to create.
"""

import re
from dataclasses import dataclass
from mmap import PAGESIZE
from pathlib import Path
from typing import Any

import docker

from blindrun_runners.engine.docker_api import parse_architecture
from blindrun_runners.errors import EngineError
from blindrun_runners.job import MB, SandboxLimits
from blindrun_runners.sandbox.container import HARDENED_HOST_CONFIG, build_volume_mount
from blindrun_runners.sandbox.minimal_images import PAUSE_IMAGE
from blindrun_runners.sandbox.resource_tracker import PAUSE_ROLE, ResourceTracker

VOLUME_PATH = "/output"
HOSTNAME = "sandbox"


@dataclass(frozen=True)
class PauseContainer:
    name: str  # of both the container and its volume
    capacity_options: str  # empty unless the volume is a tmpfs
    mountpoint: Path  # on the engine's machine


def build_capacity_options(limits: SandboxLimits) -> str:
    """Return the tmpfs size and inode options for the output `limits`.

    They are slightly above the limits, allowing for whole pages, so that output truncated by the kernel is detected as
    over the limits.
    """
    return f"size={limits.output_mb * MB + (limits.output_files + 1) * PAGESIZE},nr_inodes={limits.output_files + 2}"


def create_tmpfs_volume(
    info: dict[str, Any], tracker: ResourceTracker, limits: SandboxLimits, role: str
) -> dict[str, Any]:
    """Create a tmpfs volume that is sized for the output `limits`. It loses its contents when it is unmounted."""
    options = f"{build_capacity_options(limits)},mode=0777,nosuid,nodev{_build_owner_options(info)}"
    return tracker.create_volume(role, {"type": "tmpfs", "device": "tmpfs", "o": options})


def start_pause_container(
    client: docker.DockerClient, info: dict[str, Any], tracker: ResourceTracker, limits: SandboxLimits
) -> PauseContainer:
    """Start a pause container with a new tmpfs volume that is sized for the output `limits`."""
    volume = create_tmpfs_volume(info, tracker, limits, PAUSE_ROLE)
    return hold_volume(client, info, tracker, volume, capacity_options=build_capacity_options(limits))


def hold_volume(
    client: docker.DockerClient,
    info: dict[str, Any],
    tracker: ResourceTracker,
    volume: dict[str, Any],
    *,
    capacity_options: str,
) -> PauseContainer:
    """Start a pause container that mounts `volume`, and has its name."""
    name = volume["Name"]
    config = {
        "Hostname": HOSTNAME,
        "Labels": tracker.labels,
        # It ignores other signals, which would delay every restart of the engine by ten seconds.
        "StopSignal": "SIGKILL",
        "HostConfig": {
            **HARDENED_HOST_CONFIG,
            "NetworkMode": "none",
            "ExtraHosts": [f"{HOSTNAME}:127.0.0.1"],
            "Mounts": [build_volume_mount(name, VOLUME_PATH)],
        },
    }
    PAUSE_IMAGE.create_container(client, parse_architecture(info), name, config)
    client.api.start(name)
    return PauseContainer(name, capacity_options, Path(volume["Mountpoint"]))


def require_running(client: docker.DockerClient, pause_container: PauseContainer) -> None:
    """Raise EngineError if `pause_container` has stopped.

    A run cannot stop it, so the run's failure is then not caused by the image.
    """
    if not client.api.inspect_container(pause_container.name)["State"]["Running"]:
        raise EngineError("The container that held the run's output was stopped. Run it again.")


def get_remapped_root(info: dict[str, Any]) -> tuple[int, int] | None:
    """Return the host's UID and GID of a container's root under userns-remap, from the engine's data directory."""
    remapped = re.search(r"/(\d+)\.(\d+)$", info["DockerRootDir"])
    return (int(remapped[1]), int(remapped[2])) if remapped else None


def _build_owner_options(info: dict[str, Any]) -> str:
    """Return the tmpfs options that make a container's root the owner of $outputDir."""
    return ",uid={},gid={}".format(*owner) if (owner := get_remapped_root(info)) else ""
