"""Overwrites the page cache state that a run leaves behind.

A container can evict and load single pages of its read-only files, and a later container that has the same files can
ask which pages are cached. That would carry one bit for each page from a hidden run into a smoke run's log.
"""

import os
from pathlib import Path

import docker

from blindrun_runners.engine import docker_api
from blindrun_runners.job import Job

CHUNK_BYTES = 2**20


def load_shared_files(client: docker.DockerClient, container: str, job: Job) -> None:
    """Read every file of the stopped `container` and of `job` that a later run can have too, so that all are cached."""
    for directory in filter(None, (job.train_dir, job.input_run_dir, *job.models.values())):
        _read_directory(directory)
    if not _read_layers(client, container):
        with docker_api.stream_request(client, "GET", f"/containers/{container}/export") as response:
            for _ in response.iter_content(CHUNK_BYTES):
                pass


def _read_layers(client: docker.DockerClient, container: str) -> bool:
    """Read the overlayfs layers of `container`, and return whether this process could read them all.

    Only root on the engine's machine can. It takes a fraction of the CPU time of the engine's export.
    """
    driver = client.api.inspect_container(container).get("GraphDriver") or {}
    if not (layer_paths := (driver.get("Data") or {}).get("LowerDir")):
        return False
    try:
        for path in layer_paths.split(":"):
            _read_directory(Path(path))
    except OSError:
        return False
    return True


def _read_directory(root: Path) -> None:
    """Read the regular files under `root`, without following symbolic links."""
    buffer, directories = bytearray(CHUNK_BYTES), [str(root)]
    while directories:
        for entry in list(os.scandir(directories.pop())):
            if entry.is_dir(follow_symlinks=False):
                directories.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                with Path(entry).open("rb", buffering=0) as file:
                    while file.readinto(buffer):
                        pass
