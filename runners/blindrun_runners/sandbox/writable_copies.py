"""Writable copies of input directories. Each is a size-limited tmpfs volume that serves one run."""

import math
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import docker

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError
from blindrun_runners.job import MB, Job, SandboxLimits
from blindrun_runners.sandbox import contract
from blindrun_runners.sandbox.pause_container import VOLUME_PATH, create_tmpfs_volume, start_pause_container
from blindrun_runners.sandbox.resource_tracker import ResourceTracker


def create_writable_copies(
    client: docker.DockerClient, engine_info: dict[str, Any], tracker: ResourceTracker, job: Job
) -> dict[str, str]:
    """Copy the directories that `job` may modify into volumes, and return the volume name for each mount target.

    A volume has free space for `tmp_mb` and `output_files` of `job.limits`. A tmpfs volume loses its contents when it
    is unmounted, so each has a pause container.
    """
    volumes = _create_jackknife_volumes(engine_info, tracker, job) if job.jackknife_plan_dir else {}
    for target, directory in contract.get_input_directories(job).items():
        if target not in contract.MOUNT_TARGETS[job.convention].writable_copies:
            continue
        with tempfile.TemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w") as tar:
                _add_contents(tar, directory)
                members = tar.getmembers()
            limits = _compute_capacity(job.limits, [member.size for member in members])
            volumes[target] = name = start_pause_container(client, engine_info, tracker, limits).name
            archive.seek(0)
            with docker_api.stream_request(
                client, "PUT", f"/containers/{name}/archive", params={"path": VOLUME_PATH}, data=archive
            ):
                pass
    return volumes


def _compute_capacity(limits: SandboxLimits, file_sizes: list[int]) -> SandboxLimits:
    """Return `limits` with the output limits of a volume that holds files of `file_sizes`, and has free space."""
    return replace(
        limits,
        output_mb=math.ceil(sum(file_sizes) / MB) + limits.tmp_mb,
        output_files=len(file_sizes) + limits.output_files,
    )


def _create_jackknife_volumes(engine_info: dict[str, Any], tracker: ResourceTracker, job: Job) -> dict[str, str]:
    """Return empty volumes for the truth, the predictions and the output of each evaluation, by mount target."""
    paths = contract.MOUNT_TARGETS[job.convention]
    volumes: dict[str, str] = {}
    sources = {paths.inputs: job.input_dir, (paths.input_run,): job.input_run_dir, paths.outputs: None}
    for targets, source in sources.items():
        limits = job.limits
        if source:
            limits = _compute_capacity(limits, [path.lstat().st_size for path in source.rglob("*")])
        volumes |= dict.fromkeys(targets, create_tmpfs_volume(engine_info, tracker, limits, "volume")["Name"])
    return volumes


def _add_contents(tar: tarfile.TarFile, directory: Path) -> None:
    try:
        for child in directory.iterdir():
            tar.add(child, child.name, filter=_grant_access)
    except OSError as error:
        raise EngineError(f"A run's input cannot be copied: {error}. Check the directory and the disk.") from error


def _grant_access(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Return `member` with full access for any USER. Without capabilities, root is bound by the mode too."""
    member.mode, member.uid, member.gid, member.uname, member.gname = 0o777, 0, 0, "", ""
    return member
