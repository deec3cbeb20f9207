"""Writing an image archive as a stream, in the legacy `docker save` layout that every engine loads."""

import json
import tarfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from blindrun_runners.images.streams import Stream


def stream_tar_member(name: str, size: int, chunks: Iterable[bytes], *, mode: int = 0o644) -> Iterator[bytes]:
    """Yield the header, the content `chunks` and the padding of a tar member of `size` bytes."""
    info = tarfile.TarInfo(name)
    info.size, info.mode = size, mode
    yield info.tobuf()
    yield from chunks
    if padding := -size % tarfile.BLOCKSIZE:
        yield bytes(padding)


def stream_image_archive(
    config: bytes,
    layer_order: list[int],
    layers: Iterable[tuple[int, int, Iterable[bytes]]],
    *,
    tags: list[str] | None = None,
) -> Iterator[bytes]:
    """Yield the chunks of an archive for the image `config`.

    `layers` has the ID, size and content of each distinct layer, and `layer_order` lists the IDs from the base layer
    up.
    """
    for layer_id, size, chunks in layers:
        yield from stream_tar_member(f"{layer_id}.tar", size, chunks)
    names = [f"{layer_id}.tar" for layer_id in layer_order]
    manifest = json.dumps([{"Config": "config.json", "RepoTags": tags, "Layers": names}]).encode()
    yield from stream_tar_member("config.json", len(config), [config])
    yield from stream_tar_member("manifest.json", len(manifest), [manifest])
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_archive(parts: list[Path], destination: Path) -> None:
    """Write an archive to `destination` from the registry blobs `parts`: the configuration, then the layers, which may
    be compressed.
    """
    config, *layers = parts
    layer_ids = {layer: layer_id for layer_id, layer in enumerate(layers)}
    contents = ((layer_id, layer.stat().st_size, _read_chunks(layer)) for layer, layer_id in layer_ids.items())
    with destination.open("wb") as archive:
        archive.writelines(stream_image_archive(config.read_bytes(), [layer_ids[layer] for layer in layers], contents))


def _read_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from Stream(file.read).iter_chunks()
