"""Volumes on disk whose bytes and inodes the kernel limits: each is a new ext4 file system on a loop device.

The backing file is unlinked and the device detaches itself, so the kernel frees both when the volume is unmounted. A
run reaches the file system only through system calls, and it is mounted only once, before any run has written to it.
"""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError
from docker.utils.socket import read as read_socket

from blindrun_runners.engine import docker_api
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from blindrun_runners.job import MB, SandboxLimits
from blindrun_runners.sandbox.container import HARDENED_HOST_CONFIG
from blindrun_runners.sandbox.minimal_images import LOOP_IMAGE, LOOP_MAJOR
from blindrun_runners.sandbox.pause_container import PauseContainer, get_remapped_root, hold_volume
from blindrun_runners.sandbox.resource_tracker import PAUSE_ROLE, ResourceTracker

BLOCK_BYTES, INODE_BYTES, DIRECTORY_ENTRY_BYTES = 4096, 256, 1024
RESERVED_INODE_COUNT = 11
MAX_KERNEL_RESERVE_BYTES = 4096 * BLOCK_BYTES  # ext4 keeps 2% of its blocks for metadata, up to this
# `none` discards the machine's defaults. There is no journal, because no output outlives its mount.
FEATURES = "none,extent,flex_bg,sparse_super,large_file,huge_file,filetype,dir_index,dir_nlink,extra_isize,uninit_bg"
# Initialising the inode tables would punch holes into the backing file, and so release its reserved space.
MOUNT_OPTIONS = "nosuid,nodev,noatime,nobarrier,noinit_itable"
LOOP_CONTROL_PATH = "/dev/loop-control"
MAX_ATTACH_ATTEMPTS = 8
MIN_FREE_BYTES = MB
MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")


class DiskVolumeUnsupportedError(EngineError):
    """This machine or its engine cannot provide a disk volume. The message is a clause that names the cause."""


def compute_volume_bytes(limits: SandboxLimits) -> int:
    """Return the size of a file system that fits any output within `limits`.

    As with a tmpfs volume, an output that fills it is therefore over the limits.
    """
    size = limits.output_mb * MB + (limits.output_files + 1) * (BLOCK_BYTES + INODE_BYTES + DIRECTORY_ENTRY_BYTES)
    size += size // 256 + min(size // 32, MAX_KERNEL_RESERVE_BYTES) + MB // 2
    return size + -size % BLOCK_BYTES


def start_disk_pause_container(
    client: docker.DockerClient, info: dict[str, Any], tracker: ResourceTracker, limits: SandboxLimits, directory: Path
) -> PauseContainer:
    """Start a pause container with a new volume for the output `limits`, whose space is reserved on the disk of
    `directory`.

    Raise DiskVolumeUnsupportedError if the machine has no such volumes, and EngineError if the disk is full.
    """
    _require_support(info, directory)
    size = compute_volume_bytes(limits)
    if (free_bytes := shutil.disk_usage(directory).free) < size + MIN_FREE_BYTES:
        raise _create_full_disk_error(directory, size, free_bytes)
    descriptor, name = tempfile.mkstemp(".ext4", "output-", directory)
    backing_file = Path(name).resolve()
    try:
        os.ftruncate(descriptor, size)
        _format_file_system(backing_file, limits, get_remapped_root(info) or (0, 0))
        with _attach_loop_device(client, info, tracker, backing_file) as device:
            # The file takes its space only once it has no name, so a process that is killed cannot leak that space.
            backing_file.unlink()
            os.posix_fallocate(descriptor, 0, size)
            volume = tracker.create_volume(PAUSE_ROLE, {"type": "ext4", "device": device, "o": MOUNT_OPTIONS})
            return hold_volume(client, info, tracker, volume, capacity_options="")
    except APIError as error:
        raise DiskVolumeUnsupportedError(
            f"the engine cannot mount a loop device ({docker_api.get_error_message(error)})"
        ) from error
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise _create_full_disk_error(directory, size, shutil.disk_usage(directory).free) from error
    finally:
        os.close(descriptor)
        backing_file.unlink(missing_ok=True)


def require_free_space(directory: Path) -> None:
    """Raise EngineError if the disk of `directory` is full.

    A copy-on-write file system reserves no space, so there a full disk fails a run's writes below its limits.
    """
    if shutil.disk_usage(directory).free < MIN_FREE_BYTES:
        raise EngineError(f"The disk of {directory} filled up during the run, so its output may be incomplete.")


def _create_full_disk_error(directory: Path, size: int, free_bytes: int) -> EngineError:
    return EngineError(
        f"A training stage's output needs {size // MB + 1:,} MB on the disk of {directory}, which has "
        f"{free_bytes // MB:,} MB free. Free some space, or lower the task's `stage_mb`."
    )


def _require_support(info: dict[str, Any], directory: Path) -> None:
    if sys.platform != "linux":
        raise DiskVolumeUnsupportedError(f"loop devices need Linux, and this is {sys.platform}")
    if any(option.startswith("name=rootless") for option in info.get("SecurityOptions") or []):
        raise DiskVolumeUnsupportedError("the kernel lets no rootless engine mount a loop device")
    if (file_system := _get_file_system_type(directory)) in MEMORY_FILE_SYSTEMS:
        raise DiskVolumeUnsupportedError(f"{directory} is on a {file_system}, not on a disk")


def _get_file_system_type(directory: Path) -> str | None:
    device = directory.stat().st_dev
    for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
        if line.split()[2] == f"{os.major(device)}:{os.minor(device)}":
            return line.partition(" - ")[2].split()[0]
    return None


def _format_file_system(backing_file: Path, limits: SandboxLimits, owner: tuple[int, int]) -> None:
    """Write an empty file system to `backing_file`, with a world-writable root that has the `owner` UID and GID."""
    inode_count = RESERVED_INODE_COUNT + limits.output_files + 1
    geometry = ["-b", str(BLOCK_BYTES), "-I", str(INODE_BYTES), "-N", str(inode_count), "-m", "0"]
    options = "nodiscard,lazy_itable_init=1,root_owner={}:{}".format(*owner)
    _run_e2fsprogs("mke2fs", "-q", "-F", "-t", "ext4", "-O", FEATURES, "-E", options, *geometry, str(backing_file))
    script = "rmdir lost+found\nset_inode_field / mode 040777\n"
    _run_e2fsprogs("debugfs", "-w", "-f", "-", str(backing_file), script=script)


def _run_e2fsprogs(program: str, *arguments: str, script: str = "") -> None:
    # Debian leaves the sbin directories out of an ordinary user's PATH.
    path = shutil.which(program, path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/sbin"]))
    if path is None:
        raise DiskVolumeUnsupportedError(f"{program} is not installed (it is in the package e2fsprogs)")
    process = subprocess.run([path, *arguments], input=script, capture_output=True, text=True, errors="replace")
    if process.returncode:
        raise DiskVolumeUnsupportedError(f"{program} failed ({' '.join(process.stderr.split())[:300]})")


@contextmanager
def _attach_loop_device(
    client: docker.DockerClient, info: dict[str, Any], tracker: ResourceTracker, backing_file: Path
) -> Iterator[str]:
    """Attach `backing_file` to a free loop device in a container, and yield the device's path for the engine.

    The path exists only inside the block. /dev/loopN would let the engine mount the volume again later, when that
    device may belong to another run.
    """
    api = client.api
    for _ in range(MAX_ATTACH_ATTEMPTS):
        name = tracker.generate_name("loop")
        node = f"/dev/{name}"
        config = _build_loop_container_config(info, tracker, backing_file, node)
        LOOP_IMAGE.create_container(client, docker_api.parse_architecture(info), name, config)
        try:
            stream: Any = api.attach_socket(name, {"stdout": 1, "stream": 1})
            with closing(stream._response):
                api.start(name)
                is_attached = bool(read_socket(stream))
            if is_attached:
                yield f"/proc/{api.inspect_container(name)['State']['Pid']}/root{node}"
                return
            error_number = api.wait(name)["StatusCode"]
        finally:
            api.remove_container(name, force=True)
        if error_number != errno.EBUSY:  # with EBUSY, another process took the free device first
            break
    raise DiskVolumeUnsupportedError(f"no loop device could be attached ({os.strerror(error_number)})")


def _build_loop_container_config(
    info: dict[str, Any], tracker: ResourceTracker, backing_file: Path, node: str
) -> dict[str, Any]:
    """Return the create request for LOOP_IMAGE. It runs as the host's root, who owns the loop devices."""
    return {
        "Cmd": ["/backing-file", LOOP_CONTROL_PATH, node],
        "Labels": tracker.labels,
        "StopSignal": "SIGKILL",
        "HostConfig": {
            **HARDENED_HOST_CONFIG,
            "CapAdd": ["MKNOD", "DAC_OVERRIDE"],
            "SecurityOpt": ["no-new-privileges", "label=disable"],
            "NetworkMode": "none",
            "UsernsMode": "host",
            **({"Runtime": "runc"} if get_isolation_mode(info) == "gvisor" else {}),
            "Mounts": [{"Type": "bind", "Source": str(backing_file), "Target": "/backing-file"}],
            "Devices": [
                {"PathOnHost": LOOP_CONTROL_PATH, "PathInContainer": LOOP_CONTROL_PATH, "CgroupPermissions": "rw"}
            ],
            "DeviceCgroupRules": [f"b {LOOP_MAJOR}:* rwm"],
        },
    }
