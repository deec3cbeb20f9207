"""Assembling an image from a runtime's stored layers and new ones."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from blindrun.code.images import build_manifest
from blindrun.models import Runtime
from blindrun.storage import blobs


@dataclass(frozen=True)
class AssembledImage:
    """An image whose new blobs are files in `directory`. `sizes` has the bytes of the manifest and of each part."""

    manifest: str
    parts: list[str]
    sizes: dict[str, int]
    directory: Path

    def store_blobs(self) -> None:
        for digest in self.sizes:
            if (self.directory / digest).exists():
                blobs.store_blob(self.directory / digest, digest=digest)


def assemble_image(
    runtime: Runtime,
    layers: Sequence[str],
    directory: Path,
    *,
    extend_config: Callable[[bytes, Sequence[str]], bytes],
    annotations: Mapping[str, str],
) -> AssembledImage:
    """Return the image of `runtime` and `layers`. Each layer is stored, or is in `directory` under its digest."""

    def write_document(content: bytes) -> str:
        (path := directory / hashlib.sha256(content).hexdigest()).write_bytes(content)
        return path.name

    def get_size(digest: str) -> int:
        return (directory / digest).stat().st_size if (directory / digest).exists() else blobs.get_size(digest)

    with blobs.open_blob(runtime.parts[0]) as config:
        parts = [write_document(extend_config(config.read(), layers)), *runtime.parts[1:], *layers]
    sizes = {digest: get_size(digest) for digest in parts}
    manifest = write_document(build_manifest([(digest, sizes[digest]) for digest in parts], annotations))
    return AssembledImage(manifest, parts, sizes | {manifest: get_size(manifest)}, directory)
