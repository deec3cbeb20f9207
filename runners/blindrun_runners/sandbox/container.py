"""The configuration of a job's container. It overrides every setting with which an image could weaken the sandbox."""

import posixpath
import re
import resource
from pathlib import Path, PurePosixPath
from typing import Any

from docker.types import DeviceRequest

from blindrun_runners.engine.cgroups import build_cgroup_settings
from blindrun_runners.errors import ImageError
from blindrun_runners.job import MB, Job, SandboxLimits
from blindrun_runners.sandbox import contract, jackknife
from blindrun_runners.sandbox.resource_tracker import ResourceTracker

MAX_VOLUMES = 8
MAX_OPEN_FILES = 65536
DISPLAY_DEVICE_PATHS = ("/dev/dri", "/dev/nvidia-modeset")
HARDENED_HOST_CONFIG = {
    "CapDrop": ["ALL"],
    "SecurityOpt": ["no-new-privileges"],
    "ReadonlyRootfs": True,
    "IpcMode": "private",
    # Logs are read from the attached stream, so the engine stores none.
    "LogConfig": {"Type": "none"},
}


def build_volume_mount(name: str, target: str) -> dict[str, Any]:
    return {"Type": "volume", "Source": name, "Target": target, "VolumeOptions": {"NoCopy": True}}


def build_device_requests(gpus: tuple[str, ...]) -> list[dict[str, Any]]:
    return [DeviceRequest(device_ids=list(gpus), capabilities=[["gpu", "compute", "utility"]])] if gpus else []


def restrict_gpu_access(config: dict[str, Any], default_masked_paths: list[str] | None) -> None:
    """Update a GPU container's `config` so that NVIDIA's runtime hook and CDI give it the same access.

    CDI ignores the capabilities of a device request and adds the display devices, so these are masked. MaskedPaths
    replaces the engine's list, which is why `default_masked_paths` is needed; it is None if the engine reports none.
    """
    config["Env"].append("NVIDIA_DISABLE_REQUIRE=1")  # check_gpu_requirements has evaluated them
    if default_masked_paths is not None:
        config["HostConfig"]["MaskedPaths"] = [*default_masked_paths, *DISPLAY_DEVICE_PATHS]


def build_container_config(
    job: Job,
    image: dict[str, Any],
    *,
    inputs: dict[str, Path],
    writable_copies: dict[str, str],
    pause_container_name: str,
    tracker: ResourceTracker,
    engine_info: dict[str, Any],
    use_shell: bool,
) -> dict[str, Any]:
    """Return the engine's create request for `job` on the inspected `image`.

    `inputs` maps mount targets to host directories, and `writable_copies` maps them to volume names. The container uses
    the output volume and the network namespace of `pause_container_name`.
    """
    limits, image_config = job.limits, image.get("Config") or {}
    cpus = min(limits.cpus, engine_info["NCPU"])
    paths = contract.MOUNT_TARGETS[job.convention]
    inputs = inputs | contract.get_tira_model_mounts(inputs, image_config)
    output_targets = (f"{contract.JACKKNIFE_PATH}/output",) if job.jackknife_plan_dir else paths.outputs
    volumes = dict.fromkeys(output_targets, pause_container_name) | writable_copies
    argv = contract.build_argv(job, image_config, use_shell=use_shell)
    mounts = [
        *(build_volume_mount(name, target) for target, name in volumes.items()),
        *({"Type": "bind", "Source": str(path), "Target": target, "ReadOnly": True} for target, path in inputs.items()),
    ]
    tmpfs_mounts = dict.fromkeys(("/tmp", *paths.tmpfs), _build_tmpfs_options(limits.tmp_mb))
    for path in _get_declared_volumes(image_config, {*paths.targets, *volumes, *inputs}) - {
        *volumes,
        *tmpfs_mounts,
        *inputs,
    }:
        if options := _get_volume_tmpfs_options(path, limits):
            tmpfs_mounts[path] = options
        else:
            mounts.append(_create_read_only_copy(path, tracker))
    return {
        "Image": image["Id"],
        "Entrypoint": jackknife.wrap_argv(job, argv) if job.jackknife_plan_dir else argv,
        "Cmd": [],
        **({"WorkingDir": contract.PROGRAM_PATH} if job.program_dir else {}),
        "Env": contract.build_environment(job, image_config, cpus),
        "Labels": tracker.labels,
        "Healthcheck": {"Test": ["NONE"]},
        "StopSignal": "SIGKILL",
        "HostConfig": {
            **HARDENED_HOST_CONFIG,
            "NetworkMode": f"container:{pause_container_name}",
            "Mounts": mounts,
            "Tmpfs": tmpfs_mounts,
            "DeviceRequests": build_device_requests(job.gpus),
            **build_cgroup_settings(limits, cpus, engine_info),
            "ShmSize": limits.shm_mb * MB,
            "OomScoreAdj": 500,
            "Ulimits": [_build_ulimit("core", 0), _build_ulimit("nofile", _get_open_file_limit())],
        },
    }


def _build_ulimit(name: str, limit: int) -> dict[str, Any]:
    return {"Name": name, "Soft": limit, "Hard": limit}


def _get_open_file_limit() -> int:
    """Return MAX_OPEN_FILES, capped at this process's hard limit, which a rootless engine cannot exceed.

    Docker 29's default of 1,024 is too low for PyTorch's data loaders.
    """
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    return MAX_OPEN_FILES if hard_limit == resource.RLIM_INFINITY else min(MAX_OPEN_FILES, hard_limit)


def _build_tmpfs_options(size_mb: int) -> str:
    # To tmpfs, size 0 means no limit.
    return f"rw,exec,nosuid,nodev,mode=1777,size={max(size_mb * MB, 1)}"


def _get_declared_volumes(image_config: dict[str, Any], data_paths: set[str]) -> set[str]:
    """Return the image's normalised VOLUME paths, or raise ImageError if one is invalid or inside `data_paths`.

    The engine gives each unlimited disk space, unless something else is mounted at exactly that path.
    """
    declared = image_config.get("Volumes") or {}
    if len(declared) > MAX_VOLUMES:
        raise ImageError(f"it declares more than {MAX_VOLUMES} VOLUMEs. Remove them from the Dockerfile")
    paths = set()
    for volume in declared:
        path = posixpath.normpath("/" + volume.lstrip("/"))
        inside_data = data_paths & {str(parent) for parent in PurePosixPath(path).parents}
        if not volume.startswith("/") or path == "/" or inside_data:
            raise ImageError(
                f"its VOLUME {volume[:200]!r} is not an absolute path outside the data directories. "
                "Remove it from the Dockerfile"
            )
        # Podman joins a mount's fields into one string, where these characters would start further mount options.
        if re.search(r'[,:"\n\r]', path):
            raise ImageError(
                f"its VOLUME {volume[:200]!r} contains a comma, colon, double quote or line break. "
                "Remove it from the Dockerfile"
            )
        paths.add(path)
    return paths


def _get_volume_tmpfs_options(path: str, limits: SandboxLimits) -> str | None:
    """Return the tmpfs options for a VOLUME at `path`, or None if it is to be read-only."""
    if path == contract.DATA_PATH:
        return _build_tmpfs_options(0)
    if path == "/dev/shm":
        return _build_tmpfs_options(limits.shm_mb)
    return _build_tmpfs_options(limits.tmp_mb) if path.startswith("/tmp/") else None


def _create_read_only_copy(path: str, tracker: ResourceTracker) -> dict[str, Any]:
    """Return a read-only mount of a new volume at `path`, which the engine fills with the image's files there."""
    return {"Type": "volume", "Source": tracker.create_volume("volume")["Name"], "Target": path, "ReadOnly": True}
