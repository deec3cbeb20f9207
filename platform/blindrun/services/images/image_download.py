"""A stored image as an archive for `docker load`. One that is stored as layers is assembled while it is read."""

from collections.abc import Callable, Iterable, Iterator
from typing import IO

from blindrun.models import Image
from blindrun.storage import blobs
from blindrun.storage.streams import open_chunks, read_blob_chunks
from blindrun_runners.images.writer import stream_image_archive


def open_image(image: Image) -> IO[bytes]:
    """Return the archive that was uploaded as `image`, or one that is assembled from its parts."""
    if not image.parts:
        return blobs.open_blob(image.archive)
    return open_chunks(_stream_archive(image, read_blob_chunks), measure_image(image))


def measure_image(image: Image) -> int:
    """Return the size in bytes of the result of `open_image`, without reading the layers."""
    if not image.parts:
        return blobs.get_size(image.archive)
    framing_bytes = sum(map(len, _stream_archive(image, lambda _: ())))
    return framing_bytes + sum(map(blobs.get_size, set(image.parts[1:])))


def _stream_archive(image: Image, read_layer: Callable[[str], Iterable[bytes]]) -> Iterator[bytes]:
    config, *layers = image.parts
    layer_ids = {digest: index for index, digest in enumerate(layers)}
    contents = ((layer_id, blobs.get_size(digest), read_layer(digest)) for digest, layer_id in layer_ids.items())
    order, tag = [layer_ids[digest] for digest in layers], f"blindrun-system:{image.archive[:12]}"
    return stream_image_archive(b"".join(read_blob_chunks(config)), order, contents, tags=[tag])
