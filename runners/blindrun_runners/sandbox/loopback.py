"""A listening socket on a run's loopback interface that belongs to this process.

A short-lived container joins the run's network namespace, listens there, and passes the descriptor over a Unix socket.
It has exited before the run starts. So this process needs no privilege, the run's image needs no program, and the run
gets no mount and no interface.
"""

import os
import posixpath
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker

from blindrun_runners.engine import docker_api
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from blindrun_runners.sandbox.container import HARDENED_HOST_CONFIG
from blindrun_runners.sandbox.minimal_images import HANDOVER_SOCKET_PATH, LISTENER_IMAGE
from blindrun_runners.sandbox.resource_tracker import ResourceTracker

MOUNT_PATH, SOCKET_NAME = posixpath.split(HANDOVER_SOCKET_PATH)


def get_unsupported_reason(info: dict[str, Any]) -> str:
    """Return why the engine that `info` describes cannot give a run a model endpoint, or "" if it can."""
    if get_isolation_mode(info) == "gvisor":
        return (
            "gVisor keeps a container's sockets in its own kernel. Use an engine with userns-remap, or rootless Docker."
        )
    if sys.platform != "linux" or info.get("OperatingSystem") == "Docker Desktop":
        return "The engine runs in a virtual machine. Run this command in that machine, or use Docker Engine on Linux."
    return ""


def create_loopback_listener(
    client: docker.DockerClient, info: dict[str, Any], tracker: ResourceTracker, pause_container_name: str
) -> socket.socket:
    """Return a socket that listens on the relay's address in the network namespace of `pause_container_name`."""
    if reason := get_unsupported_reason(info):
        raise EngineError(f"This Docker engine cannot give a run a model endpoint. {reason}")
    name = tracker.generate_name("listener")
    with _open_receiver(name) as (receiver, directory):
        host_config = {
            **HARDENED_HOST_CONFIG,
            "NetworkMode": f"container:{pause_container_name}",
            "Mounts": [{"Type": "bind", "Source": str(directory), "Target": MOUNT_PATH, "ReadOnly": True}],
        }
        try:
            config = {"Labels": tracker.labels, "HostConfig": host_config}
            LISTENER_IMAGE.create_container(client, docker_api.parse_architecture(info), name, config)
            client.api.start(name)
            if error_number := client.api.wait(name, timeout=client.api.timeout)["StatusCode"]:
                raise OSError(error_number, os.strerror(error_number))
            [descriptor] = socket.recv_fds(receiver, 1, 1)[1]
        except (*docker_api.CLIENT_ERRORS, OSError, ValueError) as error:
            raise EngineError(
                f"The run's model endpoint cannot be connected: {docker_api.get_error_message(error)}. The Docker "
                f"engine must run on this kernel, and see {tempfile.gettempdir()} ($TMPDIR) at the same path."
            ) from error
    os.set_inheritable(descriptor, False)
    return socket.socket(fileno=descriptor)


@contextmanager
def _open_receiver(name: str) -> Iterator[tuple[socket.socket, Path]]:
    """Yield a non-blocking Unix socket that any user can write to, and its directory, whose name no other can list."""
    parent = Path(tempfile.gettempdir()).resolve() / name
    parent.mkdir(mode=0o700)
    (directory := parent / secrets.token_hex(16)).mkdir()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        directory_fd = os.open(directory, os.O_RDONLY)
        try:
            receiver.bind(f"/proc/self/fd/{directory_fd}/{SOCKET_NAME}")  # a socket's path has at most 107 bytes
        finally:
            os.close(directory_fd)
        for path, mode in ((directory / SOCKET_NAME, 0o666), (directory, 0o755), (parent, 0o711)):
            path.chmod(mode)
        receiver.setblocking(False)
        yield receiver, directory
