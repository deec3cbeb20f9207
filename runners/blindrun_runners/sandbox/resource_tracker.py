"""Naming and removal of a sandbox's containers, volumes and temporary directories."""

import hashlib
import itertools
import secrets
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import docker
from docker.errors import APIError, NotFound

from blindrun_runners.engine import docker_api

OWNER_LABEL = "blindrun.owner"
PAUSE_ROLE = "holder"  # also in the names of the containers that an earlier version left in the engine


class ResourceTracker:
    """Names and labels the resources of one sandbox of `owner`, so that exactly these can be removed.

    A container inherits its image's labels, so both the label and the name must match.
    """

    def __init__(self, client: docker.DockerClient, owner: str) -> None:
        self._client = client
        self._owner = owner
        self._owner_prefix = f"blindrun-{hashlib.sha256(owner.encode()).hexdigest()[:12]}-"
        self._prefix = f"{self._owner_prefix}{secrets.token_hex(4)}-"
        self._counter = itertools.count()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self.labels = {OWNER_LABEL: owner}

    def generate_name(self, role: str) -> str:
        """Return a unique resource name that ends in `role`. The first call starts the watchdog."""
        if self._watchdog is None:
            self._watchdog = self._start_watchdog()
        return f"{self._prefix}{next(self._counter)}-{role}"

    def create_volume(self, role: str, options: dict[str, str] | None = None) -> dict[str, Any]:
        """Create a labelled volume with the local driver's `options`. Podman ignores the labels given in a mount."""
        return self._client.api.create_volume(self.generate_name(role), "local", options, labels=self.labels)

    def remove_tracked(self, *, exclude: str | None = None) -> None:
        """Remove this tracker's resources, except the container and the volume named `exclude`."""
        if self._watchdog:
            remove_resources(self._client, self._owner, lambda name: name.startswith(self._prefix) and name != exclude)

    def remove_orphans(self) -> None:
        """Remove the resources of the other trackers with the same owner."""

        def is_orphan(name: str) -> bool:
            return name.startswith(self._owner_prefix) and not name.startswith(self._prefix)

        remove_resources(self._client, self._owner, is_orphan)

    def close(self) -> None:
        """Remove all resources and stop the watchdog.

        If the removal fails or is interrupted, the watchdog retries it when this process exits.
        """
        self.remove_tracked()
        if self._watchdog:
            self._watchdog.kill()
            self._watchdog.communicate()
            self._watchdog = None

    def _start_watchdog(self) -> subprocess.Popen[bytes]:
        """Start a shell that runs the watchdog module when its standard input closes, which happens even on SIGKILL."""
        python = [sys.executable, "-P", "-m", "blindrun_runners.sandbox.watchdog"]
        arguments = [docker_api.get_engine_url(self._client), self._owner, self._prefix]
        return subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; exec "$@"', "watchdog", *python, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )


def remove_resources(client: docker.DockerClient, owner: str, is_selected: Callable[[str], bool]) -> None:
    """Remove the containers, volumes and temporary directories of `owner` whose names satisfy `is_selected`."""
    for directory in Path(tempfile.gettempdir()).glob("blindrun-*"):
        if is_selected(directory.name):
            shutil.rmtree(directory, ignore_errors=True)
    api = client.api
    label_filter = f"{OWNER_LABEL}={owner}"
    with docker_api.translate_engine_errors("remove a sandbox's containers and volumes"):
        containers = api.containers(all=True, filters={"label": label_filter})
        ids_by_name = {
            name.removeprefix("/"): container["Id"] for container in containers for name in container["Names"] or []
        }
        # Pause containers are removed last: Podman does not remove a container whose network namespace is in use.
        for name in sorted(filter(is_selected, ids_by_name), key=lambda name: name.endswith(PAUSE_ROLE)):
            _remove_container(api, ids_by_name[name])
        for volume in api.volumes(filters={"label": label_filter})["Volumes"] or []:
            if is_selected(volume["Name"]):
                with suppress(NotFound):
                    api.remove_volume(volume["Name"])


def _remove_container(api: docker.APIClient, container: str) -> None:
    with suppress(NotFound):
        try:
            api.remove_container(container, force=True, v=True)
        except APIError as error:
            if "already in progress" not in docker_api.get_error_message(error):
                raise
            api.wait(container, condition="removed", timeout=api.timeout)
