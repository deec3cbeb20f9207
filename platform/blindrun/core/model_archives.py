"""The files of a team's model, and their canonical form: an uncompressed tar of regular files without metadata.

The site stores only that form, so a worker never parses an archive that a team wrote, and its size is the model's.
"""

import hashlib
import os
import re
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from blindrun_runners.cache.team_models import TEAM_MODEL_PREFIX
from blindrun_runners.images.writer import stream_tar_member
from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import is_archive, is_ignored_name, is_packed_directory, open_archive_files

MAX_MODEL_FILES = 10_000
# The hub's rules for a repository's name, in lower case.
NAME_PATTERN = re.compile(r"(?!.*(--|\.\.|\.git$))[a-z0-9]([a-z0-9_.-]{0,62}[a-z0-9])?")
GIT_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
CHUNK_BYTES = 1 << 20
TAR_END = bytes(2 * tarfile.BLOCKSIZE)

# A relative path, a size in bytes, and a function that opens the file.
type ModelFile = tuple[PurePosixPath, int, Callable[[], IO[bytes]]]


@dataclass(frozen=True)
class ModelListing:
    """A model's size in canonical form. `root_depth` counts the directories that enclose all of its files."""

    root_depth: int
    file_count: int
    tar_bytes: int


def parse_model_name(name: str) -> str:
    """Return `name` without the optional TEAM_MODEL_PREFIX. Raise InputError if `from_pretrained` would reject it."""
    if not NAME_PATTERN.fullmatch(short_name := name.strip().removeprefix(TEAM_MODEL_PREFIX)):
        raise InputError(
            "A model's name must be at most 64 lower-case letters and digits, with single “-”, “_” or “.” between "
            f"them, such as my-model; got {quote_value(name)}."
        )
    return short_name


def check_archive_format(path: Path) -> None:
    if not is_archive(path):
        raise InputError("A model must be a zip, tar or tar.gz archive of its directory. Pack it as one of these.")


def list_model(source: Path, *, max_bytes: int) -> ModelListing:
    """Validate the model at `source`: a directory, an archive or a single file. Its files may total `max_bytes`."""
    sizes: dict[PurePosixPath, int] = {}
    with _open_files(source, max_bytes) as files:
        for path, size, _ in files:
            if not path.parts or not str(path).isprintable():
                raise InputError(f"The file name {quote_value(str(path))} is not printable UTF-8 text. Rename it.")
            if path in sizes:
                raise InputError(f"The archive holds {quote_value(str(path))} twice. Pack it again.")
            sizes[path] = size
            if len(sizes) > MAX_MODEL_FILES:
                raise InputError(f"A model can have at most {MAX_MODEL_FILES:,} files. Remove what is not needed.")
    if not sizes:
        raise InputError("The model has no files. Hidden files, whose names start with a dot, are left out.")
    if (total_bytes := sum(sizes.values())) > max_bytes:
        raise InputError(f"A model can have at most {max_bytes >> 20:,} MB; got {total_bytes:,} bytes.")
    if conflicts := sizes.keys() & {parent for path in sizes for parent in path.parents}:
        raise InputError(f"The archive holds {quote_value(str(min(conflicts)))} as a file and as a directory.")
    root = PurePosixPath(os.path.commonpath([path.parent for path in sizes]))
    if {root / "data.pkl", root / "version"} <= sizes.keys():
        raise InputError("This is a single PyTorch file, which is a zip internally. Put it into a zip of its own.")
    tar_bytes = len(TAR_END) + sum(
        size + sum(map(len, stream_tar_member(str(path.relative_to(root)), size, []))) for path, size in sizes.items()
    )
    return ModelListing(len(root.parts), len(sizes), tar_bytes)


def write_model_tar(source: Path, listing: ModelListing, destination: Path | None) -> str:
    """Write the model at `source` to `destination` in canonical form, and return its SHA-256.

    `listing` is its result from `list_model`. With no `destination`, only the digest is computed.
    """
    sha256 = hashlib.sha256()
    with (destination or Path(os.devnull)).open("wb") as tar:
        for chunk in _stream_model_tar(source, listing):
            sha256.update(chunk)
            tar.write(chunk)
    return sha256.hexdigest()


def _stream_model_tar(source: Path, listing: ModelListing) -> Iterator[bytes]:
    # `list_model` has applied the limit on bytes.
    with _open_files(source, max_bytes=2**63) as files:
        for path, size, open_file in files:
            name = "/".join(path.parts[listing.root_depth :])
            with open_file() as content:
                yield from stream_tar_member(name, size, _read_chunks(name, size, content))
    yield TAR_END


def _read_chunks(name: str, size: int, content: IO[bytes]) -> Iterator[bytes]:
    remaining_bytes = size
    for chunk in iter(partial(content.read, CHUNK_BYTES), b""):
        if remaining_bytes == size and chunk.startswith(GIT_LFS_POINTER):
            raise InputError(f"{quote_value(name)} is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
        if (remaining_bytes := remaining_bytes - len(chunk)) < 0:
            break
        yield chunk
    if remaining_bytes:
        raise InputError(f"{quote_value(name)} does not have its declared size of {size:,} bytes. Pack it again.")


@contextmanager
def _open_files(source: Path, max_bytes: int) -> Iterator[Iterator[ModelFile]]:
    """Yield an iterator of the files of `source` that are not hidden."""
    if source.is_dir():
        yield (_describe_file(file, source) for file in _walk_directory(source))
    elif source.is_file() and is_packed_directory(source):
        with open_archive_files(source, max_bytes=max_bytes, max_files=MAX_MODEL_FILES) as files:
            yield (file for file in files if not any(map(is_ignored_name, file[0].parts)))
    else:
        yield iter([_describe_file(source, source.parent)])


def _describe_file(file: Path, root: Path) -> ModelFile:
    if not file.is_file():
        raise InputError(f"{file} is not a file or a link to one.")
    return PurePosixPath(file.relative_to(root)), file.stat().st_size, lambda: file.open("rb")


def _walk_directory(directory: Path) -> Iterator[Path]:
    """Yield the paths below `directory` in order. They include links, as in a snapshot of the hub's cache."""
    for child in sorted(directory.iterdir()):
        if not is_ignored_name(child.name):
            yield from _walk_directory(child) if child.is_dir(follow_symlinks=False) else [child]
