"""A check that the engine can bind-mount the worker's directories. The engine may have a different file system."""

import tempfile
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError, NotFound
from docker.types import Mount

from blindrun_runners.engine.docker_api import (
    get_architecture,
    get_error_message,
    stream_request,
    translate_engine_errors,
)
from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox.minimal_images import PAUSE_IMAGE


def require_mountable(client: docker.DockerClient, directories: list[Path]) -> None:
    """Raise EngineError unless the engine resolves each of `directories` as this process does.

    A temporary subdirectory of each is mounted into a container that is never started.
    """
    for directory in directories:
        with (
            translate_engine_errors("test a mount"),
            tempfile.TemporaryDirectory(prefix="blindrun-probe-", dir=directory) as probe,
        ):
            name, mounts = Path(probe).name, [Mount("/probe", probe, type="bind", read_only=True)]
            Path(probe, "marker").touch()
            try:
                config = {"HostConfig": {"Mounts": mounts, "NetworkMode": "none"}}
                PAUSE_IMAGE.create_container(client, get_architecture(client), name, config)
                # Docker rejects a missing source, but Podman creates it as an empty directory.
                with stream_request(client, "HEAD", f"/containers/{name}/archive", params={"path": "/probe/marker"}):
                    pass
            except APIError as error:
                raise EngineError(
                    f"The Docker engine cannot access {directory} ({get_error_message(error)}). "
                    "Run the worker on the engine's machine. "
                    "If the worker is in a container, mount that directory at the same path as on the host."
                ) from error
            finally:
                with suppress(NotFound):
                    client.api.remove_container(name)
