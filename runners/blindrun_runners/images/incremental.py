"""Loading an image whose lower layers the engine already has, without reading or sending those."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import docker
from docker.errors import APIError

from blindrun_runners.engine import docker_api
from blindrun_runners.errors import ImageError
from blindrun_runners.images.archive import parse_config
from blindrun_runners.images.contents import create_file_budget, create_size_error, hash_layer
from blindrun_runners.images.load import find_image, has_image, load_image, send_archive
from blindrun_runners.images.streams import CORRUPTION_ERRORS, Budget, Stream, open_decompressed
from blindrun_runners.images.writer import stream_image_archive, write_archive


def supports_incremental_load(engine_info: dict[str, object]) -> bool:
    """Return whether the engine accepts an archive without the layers that it has, as Docker's classic store does."""
    return not (docker_api.is_podman(engine_info) or docker_api.has_containerd_store(engine_info))


def extend_image(
    client: docker.DockerClient,
    raw_config: bytes,
    new_layers: Sequence[Path],
    *,
    base_image: str,
    max_unpacked_bytes: int,
) -> str:
    """Load the image `raw_config`, whose last layers are `new_layers` and whose others are the first of `base_image`.

    Return its ID, or "" if only a complete load can succeed or explain the failure. The caller must know that the
    image's owner has the omitted layers too: a configuration alone proves nothing.
    """
    with suppress(ImageError, *CORRUPTION_ERRORS):
        diff_ids, base = parse_config(raw_config).get_diff_ids(), find_image(client, base_image)
        shared_count = len(diff_ids) - len(new_layers)
        if base is None or shared_count < 1 or base["RootFS"]["Layers"][:shared_count] != diff_ids[:shared_count]:
            return ""
        byte_budget, file_budget = (
            Budget(max_unpacked_bytes, create_size_error(max_unpacked_bytes)),
            create_file_budget(),
        )
        sizes = []
        for path, expected_diff_id in zip(new_layers, diff_ids[shared_count:], strict=True):
            with path.open("rb") as file:
                diff_id, size = hash_layer(Stream(file.read), byte_budget, file_budget)
            if diff_id != expected_diff_id:
                return ""
            sizes.append(size)
        layers = (
            (index, size, _read_decompressed(path))
            for index, (path, size) in enumerate(zip(new_layers, sizes, strict=True), shared_count)
        )
        return send_archive(client, stream_image_archive(raw_config, list(range(len(diff_ids))), layers))
    return ""


def load_parts(
    client: docker.DockerClient,
    raw_config: bytes,
    layers: Sequence[Path],
    *,
    max_unpacked_bytes: int,
    work_directory: Path,
    base_image: str = "",
) -> str:
    """Load the trusted image of `raw_config` and `layers` unless the engine has it, and return its ID.

    `base_image` has all but the last of `layers`. An amd64 image is accepted for emulation.
    """
    if has_image(client, expected_id := f"sha256:{hashlib.sha256(raw_config).hexdigest()}"):
        return expected_id
    if base_image and supports_incremental_load(docker_api.get_engine_info(client)):
        options = {"max_unpacked_bytes": max_unpacked_bytes}
        if image_id := extend_image(client, raw_config, layers[-1:], base_image=base_image, **options):
            return image_id
    (config_path := work_directory / "config.json").write_bytes(raw_config)
    write_archive([config_path, *layers], archive := work_directory / "image.tar")
    return load_image(client, archive, max_unpacked_bytes=max_unpacked_bytes, emulated_architecture="amd64")


def remove_image(client: docker.DockerClient, image_id: str) -> None:
    """Remove `image_id` but none of its parents, unless a container uses it."""
    with suppress(APIError):
        client.api.remove_image(image_id, noprune=True)


def _read_decompressed(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from open_decompressed(Stream(file.read)).iter_chunks()
