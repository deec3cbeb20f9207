"""A single pass over an image archive that hashes every potential layer and retains the small JSON documents."""

import posixpath
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from blindrun_runners.errors import ImageError
from blindrun_runners.images.streams import (
    CORRUPTION_ERRORS,
    Budget,
    HashedStream,
    Stream,
    find_decompressor,
    iter_tar_members,
    open_decompressed,
)
from blindrun_runners.job import MB

MAX_MEMBER_COUNT = 10_000
MAX_LAYER_FILES = 3_000_000
MAX_DOCUMENT_BYTES = 4 * MB
MAX_METADATA_BYTES = 16 * MB

SAVE_HINT = "Create it with `docker save IMAGE -o image.tar`"
NOT_AN_IMAGE_MESSAGE = f"This file is not a Docker image archive. {SAVE_HINT}."
NO_MANIFEST_MESSAGE = (
    f"This tar file contains no image: it has no manifest, like the output of `docker export`. {SAVE_HINT}."
)
ZIP_FILE_MESSAGE = f"This is a zip file, not a Docker image archive. {SAVE_HINT}, and compress it with gzip, if at all."
TRUNCATED_MESSAGE = (
    f"The image archive is truncated or corrupt. {SAVE_HINT} again, and check that the disk is not full."
)


@dataclass(frozen=True)
class Layer:
    """A layer's member index in the archive, and its uncompressed size in bytes."""

    member_index: int
    size: int


@dataclass
class ArchiveContents:
    documents: dict[str, bytes] = field(default_factory=dict)
    layers: dict[str, Layer] = field(default_factory=dict)  # by the digest of the actual content


def create_size_error(max_unpacked_bytes: int) -> ImageError:
    return ImageError(
        f"The image unpacks to more than the {max_unpacked_bytes / MB:,.0f} MB allowed. "
        "Use a smaller base image, and exclude caches and training data."
    )


def validate_member_name(name: str) -> str:
    """Return the normalised tar member `name`, or raise ImageError if it is absolute or escapes the archive."""
    normalised_name = posixpath.normpath(name)
    if normalised_name.split("/")[0] in ("", ".."):
        raise ImageError(f"The archive has a path that leads outside it: {name[:200]!r}. {SAVE_HINT}.")
    return normalised_name


def iter_archive_members(path: Path) -> Iterator[tuple[tarfile.TarInfo, Stream]]:
    """Yield the header and the content stream of each member of the possibly compressed tar file at `path`."""
    with path.open("rb") as file:
        archive = open_decompressed(Stream(file.read))
        prefix = archive.peek(tarfile.BLOCKSIZE)
        if prefix[257:262] != b"ustar":
            raise ImageError(ZIP_FILE_MESSAGE if prefix.startswith(b"PK") else NOT_AN_IMAGE_MESSAGE)
        for member in iter_tar_members(archive):
            yield member, Stream(archive.read, member.size if member.isreg() else 0)
        if archive.has_reached_eof:
            raise EOFError


def read_contents(path: Path, max_unpacked_bytes: int) -> ArchiveContents:
    path.stat()  # a missing file must raise FileNotFoundError, not ImageError
    try:
        return _read_contents(path, max_unpacked_bytes)
    except PermissionError:
        raise
    except CORRUPTION_ERRORS as error:
        raise ImageError(TRUNCATED_MESSAGE) from error


def _read_contents(path: Path, max_unpacked_bytes: int) -> ArchiveContents:
    contents = ArchiveContents()
    stored_budget, unpacked_budget = (
        Budget(max_unpacked_bytes + MAX_METADATA_BYTES, create_size_error(max_unpacked_bytes)) for _ in range(2)
    )
    metadata_budget = Budget(MAX_METADATA_BYTES, ImageError(NOT_AN_IMAGE_MESSAGE))
    file_budget = create_file_budget()
    for member_index, (member, content) in enumerate(iter_archive_members(path)):
        name = validate_member_name(member.name)
        if member_index >= MAX_MEMBER_COUNT or name == ".dockerenv":
            raise ImageError(NO_MANIFEST_MESSAGE)
        stored_budget.consume(member.size)
        metadata_budget.consume(len(name))
        if member.issym() and name.endswith("layer.tar"):
            validate_member_name(posixpath.join(posixpath.dirname(name), member.linkname))
        if not member.isreg():
            continue
        if member.size <= MAX_DOCUMENT_BYTES and _is_json(content.peek(tarfile.BLOCKSIZE)):
            metadata_budget.consume(member.size)
            contents.documents[name] = content.read(member.size)
            continue
        # A member that is not a valid layer is skipped. An image that needs it is rejected later for the missing layer.
        with suppress(*CORRUPTION_ERRORS):
            diff_id, size = hash_layer(content, unpacked_budget, file_budget)
            contents.layers.setdefault(diff_id, Layer(member_index, size))
    return contents


def create_file_budget() -> Budget:
    return Budget(MAX_LAYER_FILES, ImageError(f"The image has over {MAX_LAYER_FILES:,} files. Remove some of them."))


def hash_layer(stream: Stream, unpacked_budget: Budget, file_budget: Budget) -> tuple[str, int]:
    """Return the diff ID and the uncompressed size of the layer `stream`.

    Its bytes are charged to `unpacked_budget` and its members to `file_budget`. An invalid layer raises one of
    CORRUPTION_ERRORS.
    """
    layer = HashedStream(open_decompressed(stream), unpacked_budget)
    _check_layer(layer, file_budget)
    return layer.compute_digest(), layer.tell()


def _is_json(prefix: bytes) -> bool:
    return prefix.lstrip().startswith((b"{", b"[")) and b"\0" not in prefix


def _check_layer(layer: Stream, file_budget: Budget) -> None:
    if find_decompressor(layer):
        raise tarfile.ReadError("the layer is compressed twice, so the engine would unpack unverified content")
    try:
        for member in iter_tar_members(layer):
            file_budget.consume(1)
            validate_member_name(member.name.lstrip("/"))
            if member.islnk():
                validate_member_name(member.linkname.lstrip("/"))
    except tarfile.ReadError:
        # Some builders omit the padding and the end marker, and the engine accepts that.
        if not layer.has_reached_eof:
            raise
