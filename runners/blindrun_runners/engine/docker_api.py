"""The Docker Engine API: connections, streaming requests, error translation and `docker info`."""

import http.client
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
import requests
import urllib3
from docker.errors import APIError, ContainerError, DockerException, create_api_error_from_http_exception
from docker.types import LogConfig

from blindrun_runners.errors import EngineError

CLIENT_ERRORS = (
    DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    http.client.HTTPException,
    ConnectionError,
)
# The engine sends no data while it unpacks or exports an image of many GB.
SLOW_CALL_TIMEOUT_S = 3600
LIMIT_CONTROLLERS = {"MemoryLimit": "memory", "SwapLimit": "memory", "PidsLimit": "pids", "CpuCfsQuota": "cpu"}
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def get_error_message(error: Exception) -> str:
    return str(error.explanation if isinstance(error, APIError) and error.explanation else error)


@contextmanager
def translate_engine_errors(action: str) -> Iterator[None]:
    """Convert CLIENT_ERRORS into an EngineError that says "Docker could not `action`"."""
    try:
        yield
    except CLIENT_ERRORS as error:
        raise EngineError(
            f"Docker could not {action}: {get_error_message(error)}. Check that `docker info` works."
        ) from error


@contextmanager
def stream_request(client: docker.DockerClient, method: str, path: str, **options: Any) -> Iterator[requests.Response]:
    """Send a request to the engine and yield the streaming response.

    The SDK's own calls time out after a minute and cannot be aborted.
    """
    url = f"{client.api.base_url}/v{client.api.api_version}{path}"
    headers = {"Accept-Encoding": "identity", **options.pop("headers", {})}
    options.setdefault("timeout", SLOW_CALL_TIMEOUT_S)
    with client.api.request(method, url, stream=True, headers=headers, **options) as response:
        try:
            response.raise_for_status()
        except requests.HTTPError as error:
            try:
                create_api_error_from_http_exception(error)
            except KeyError:  # Podman's body for a failed push is a stream message, without the key "message"
                raise APIError(str(error), response, get_stream_error(response.json())) from error
        yield response


def iter_messages(response: requests.Response) -> Iterator[dict[str, Any]]:
    """Parse `response` as a stream of JSON lines."""
    return map(json.loads, filter(bytes.strip, response.iter_lines()))


def get_stream_error(message: dict[str, Any]) -> str:
    """Return the error text of a stream `message`, or "". A failed load, push or build has status 200 and reports its
    error in the stream.

    Newer engines omit the key `error`.
    """
    return message.get("errorDetail", {}).get("message") or message.get("error") or ""


def connect(host: str | None = None) -> docker.DockerClient:
    """Return a client for the engine at `host`, or by default for the one that the `docker` command would use."""
    try:
        return docker.from_env(environment={**os.environ, "DOCKER_HOST": host} if host else None)
    except CLIENT_ERRORS as error:
        location = host or os.environ.get("DOCKER_HOST") or "the current Docker context"
        if "PermissionError" in str(error):
            hint = "Add your user to the `docker` group and log in again, or use rootless Docker"
        else:
            hint = "Install and start Docker, or set DOCKER_HOST to a running engine"
        raise EngineError(f"No Docker engine can be reached at {location}. {hint}. ({error})") from error


def get_engine_url(client: docker.DockerClient) -> str:
    """Return the URL that another process passes to `connect` to reach the engine of `client`."""
    socket_path = getattr(client.api.get_adapter(client.api.base_url), "socket_path", None)
    return f"unix://{socket_path}" if socket_path else client.api.base_url


def get_engine_info(client: docker.DockerClient) -> dict[str, Any]:
    """Return `docker info`. Podman's flags for limits are wrong on cgroup v2, so its own API supplies them."""
    with translate_engine_errors("describe itself"):
        info = client.api.info()
        if is_podman(info) and info["CgroupVersion"] == "2":
            with stream_request(client, "GET", "/libpod/info") as response:
                controllers = response.json()["host"]["cgroupControllers"] or []
            info |= {key: controller in controllers for key, controller in LIMIT_CONTROLLERS.items()}
        return info


def list_image_ids(client: docker.DockerClient) -> list[str]:
    with translate_engine_errors("list its images"):
        return [image["Id"] for image in client.api.images(all=True)]


def parse_architecture(info: dict[str, Any]) -> str:
    """Return the OCI name of the architecture in `info`, such as amd64."""
    return ARCHITECTURES.get(info["Architecture"], info["Architecture"])


def get_architecture(client: docker.DockerClient) -> str:
    return parse_architecture(get_engine_info(client))


def is_podman(info: dict[str, Any]) -> bool:
    return "BuildahVersion" in info


def has_containerd_store(info: dict[str, Any]) -> bool:
    """Return whether the engine uses the containerd image store.

    There an image can have several platforms, and its ID is the digest of its manifest, not of its configuration.
    """
    return ["driver-type", "io.containerd.snapshotter.v1"] in (info.get("DriverStatus") or [])


def get_storage_directories(info: dict[str, Any]) -> list[Path]:
    """Return the directories in which the engine described by `info` stores images.

    The system's containerd has a separate directory; a rootless engine's containerd uses the engine's.
    """
    uses_system_containerd = has_containerd_store(info) and "name=rootless" not in (info.get("SecurityOptions") or [])
    return [Path(info["DockerRootDir"]), *([Path("/var/lib/containerd")] if uses_system_containerd else [])]


def run_and_read_output(client: docker.DockerClient, image: str, command: str | list[str], **options: Any) -> bytes:
    """Run `command` in `image` without a network, and return its standard output. Raise ContainerError if it fails.

    `containers.run` follows the log instead, and can miss the output of a container that exits at once.
    """
    log_config = LogConfig(type=LogConfig.types.JSON)
    container = client.containers.create(image, command, network_mode="none", log_config=log_config, **options)
    try:
        container.start()
        if exit_code := container.wait()["StatusCode"]:
            raise ContainerError(container, exit_code, command, image, container.logs().decode(errors="replace"))
        return container.logs(stderr=False)
    finally:
        container.remove(force=True)
