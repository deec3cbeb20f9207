"""Loading images into a Docker engine, and saving them from it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import docker
from docker.errors import APIError

from blindrun_runners.atomic_write import write_atomically
from blindrun_runners.engine import docker_api
from blindrun_runners.errors import EngineError, ImageError
from blindrun_runners.images.contents import iter_archive_members
from blindrun_runners.images.streams import CHUNK_BYTES, open_decompressed
from blindrun_runners.images.writer import stream_image_archive

if TYPE_CHECKING:
    from blindrun_runners.images.archive import VerifiedImage

TAR_HEADERS = {"Content-Type": "application/x-tar"}
HOST_ERROR_PATTERN = re.compile(
    r"no space left|quota exceeded|input/output error|read-only file|cannot allocate|canceled"
)


def load_image(
    client: docker.DockerClient, path: Path, *, max_unpacked_bytes: int, emulated_architecture: str = ""
) -> str:
    """Verify and load the archive at `path`, and return the engine's image ID.

    On the containerd image store that ID differs from `ImageInfo.image_id`. The engine receives a new archive of the
    verified parts, without tags. If there is no image for the engine's architecture, one for `emulated_architecture` is
    accepted.
    """
    from blindrun_runners.images.archive import verify_archive

    native_architecture = docker_api.get_architecture(client)
    image = verify_archive(
        path,
        architecture=native_architecture,
        max_unpacked_bytes=max_unpacked_bytes,
        emulated_architecture=emulated_architecture,
    )
    if has_image(client, image.info.image_id):
        return image.info.image_id
    return send_archive(client, _repack_archive(path, image))


def send_archive(client: docker.DockerClient, chunks: Iterator[bytes]) -> str:
    """Load the trusted archive `chunks`. Return the tag that the engine reports or, if there is none, the image ID."""
    request = {"params": {"quiet": "1"}, "headers": TAR_HEADERS, "data": chunks}
    with docker_api.translate_engine_errors("load the image"):
        try:
            with docker_api.stream_request(client, "POST", "/images/load", **request) as response:
                messages = list(docker_api.iter_messages(response))
        except APIError as error:
            # Podman reports an invalid layer with status 500, not in the stream.
            if unpack_failure := re.search("unpacking failed.*", docker_api.get_error_message(error)):
                _raise_load_failure(unpack_failure[0])
            raise
    for message in messages:
        if error_message := docker_api.get_stream_error(message):
            _raise_load_failure(error_message)
    output = "".join(message.get("stream", "") for message in messages)
    loaded_match = re.search(r"^Loaded image(?: ID)?: (\S+)", output, re.MULTILINE)
    if not loaded_match:
        raise EngineError(f"Docker did not report which image it loaded: {output!r}. Upgrade it.")
    if "Error unpacking" in output:  # the containerd store retains such an image and reports success
        with suppress(*docker_api.CLIENT_ERRORS):
            client.api.remove_image(loaded_match[1])
        _raise_load_failure(output.partition("Error unpacking")[2].strip())
    return loaded_match[1]


def _raise_load_failure(error_message: str) -> None:
    if HOST_ERROR_PATTERN.search(error_message):
        raise EngineError(f"Docker could not load the image: {error_message}. Check the engine's disk and memory.")
    raise ImageError(
        f"Docker rejected the image: {error_message[:500]}. Rebuild it with `docker build`; "
        "its files must belong to user and group ids below 65536."
    )


def _repack_archive(path: Path, image: VerifiedImage) -> Iterator[bytes]:
    sizes = {layer.member_index: layer.size for layer in image.layers}
    layers = (
        (member_index, sizes[member_index], open_decompressed(content).iter_chunks())
        for member_index, (_, content) in enumerate(iter_archive_members(path))
        if member_index in sizes
    )
    return stream_image_archive(image.config, [layer.member_index for layer in image.layers], layers)


def find_image(client: docker.DockerClient, name: str) -> dict[str, Any] | None:
    """Return the result of `docker image inspect` for `name`, or None if there is no such image."""
    if not re.fullmatch(r"\w[\w.:/@-]*", name) or "/.." in name:
        return None
    with docker_api.translate_engine_errors("look for the image"):
        try:
            return client.api.inspect_image(name)
        except APIError as error:
            if error.is_client_error() or re.search("(invalid|parsing) reference", docker_api.get_error_message(error)):
                return None
            raise


def has_image(client: docker.DockerClient, name: str) -> bool:
    return find_image(client, name) is not None


def save_image(client: docker.DockerClient, name: str, path: Path) -> None:
    """Write the image `name` to `path` atomically.

    It is saved by ID, because a name without a tag would select all of its tags.
    """
    image = find_image(client, name)
    if image is None:
        raise ImageError(f"Docker has no image named {name!r}. `docker images` lists the ones that it has.")
    with (
        write_atomically(path) as temporary_path,
        docker_api.translate_engine_errors("save the image"),
        docker_api.stream_request(client, "GET", f"/images/{image['Id']}/get") as response,
        temporary_path.open("wb") as file,
    ):
        file.writelines(response.iter_content(CHUNK_BYTES))
