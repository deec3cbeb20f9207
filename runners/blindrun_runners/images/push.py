"""Pushing a local image to a registry, without leaving a tag or credentials in the engine."""

import json
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from docker import DockerClient
from docker.auth import encode_header

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError
from blindrun_runners.images.load import send_archive
from blindrun_runners.images.references import DIGEST_PATTERN, Reference
from blindrun_runners.images.writer import stream_image_archive
from blindrun_runners.transport.http import is_loopback

# Receives the bytes sent and the total size of the layers whose upload has started. Both are uncompressed sizes.
ProgressCallback = Callable[[int, int], None]


def push_image(
    client: DockerClient,
    image_id: str,
    target: Reference,
    *,
    login: tuple[str, str],
    on_progress: ProgressCallback,
    idle_timeout_s: float,
) -> str:
    """Push `image_id` to `target` and return the manifest digest.

    `login` is the user name and password. An exception from `on_progress` closes the connection, which aborts the push.
    """
    credentials = {"username": login[0], "password": login[1], "serveraddress": target.host}
    headers = {"X-Registry-Auth": encode_header(credentials).decode()}
    # Docker ignores tlsVerify and allows plain HTTP on loopback. Podman needs the parameter for that.
    params = {"tag": target.tag} | ({"tlsVerify": "false"} if is_loopback(f"http://{target.host}") else {})
    request = {"params": params, "headers": headers, "timeout": idle_timeout_s}
    layers: dict[str, tuple[int, int]] = {}
    with (
        docker_api.translate_engine_errors("push the image"),
        _tag_temporarily(client, image_id, target),
        docker_api.stream_request(client, "POST", f"/images/{target.name}/push", **request) as response,
    ):
        digest = None
        for message in docker_api.iter_messages(response):
            if error_message := docker_api.get_stream_error(message):
                raise EngineError(f"Docker could not push the image: {error_message[:500]}.")
            status, detail = message.get("status", ""), message.get("progressDetail") or {}
            digest = re.search(f"digest: ({DIGEST_PATTERN})", status) or digest
            if status == "Pushing" and (sent_bytes := detail.get("current")):
                layers[message["id"]] = sent_bytes, max(sent_bytes, detail.get("total", 0))
            on_progress(sum(sent_bytes for sent_bytes, _ in layers.values()), sum(size for _, size in layers.values()))
    if digest is None:
        raise EngineError("Docker did not report the digest of the pushed image.")
    return digest[1]


@contextmanager
def _tag_temporarily(client: DockerClient, image_id: str, target: Reference) -> Iterator[None]:
    client.api.tag(image_id, target.name, target.tag)
    try:
        yield
    finally:
        with suppress(EngineError, *docker_api.CLIENT_ERRORS):
            # Removing an image's only tag would remove the image, so the tag is first moved to an empty image. That
            # image is loaded without the tag: up to Docker 28.0, the containerd store would drop the image that had it.
            if client.api.inspect_image(image_id)["RepoTags"] == [str(target)]:
                platform = {"os": "linux", "architecture": docker_api.get_architecture(client)}
                empty_config = {**platform, "comment": uuid.uuid4().hex, "rootfs": {"type": "layers", "diff_ids": []}}
                client.api.tag(
                    send_archive(client, stream_image_archive(json.dumps(empty_config).encode(), [], [])),
                    target.name,
                    target.tag,
                )
            client.api.remove_image(str(target), noprune=True)
