"""Blobs: files addressed by the SHA-256 of their content, in Django's default storage."""

import fcntl
import os
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.core.files import File
from django.core.files.storage import default_storage
from django.core.files.uploadhandler import TemporaryFileUploadHandler

from blindrun.core.digests import compute_sha256
from blindrun.storage.pins import pin_blob
from blindrun_tasks.formats.archives import ProgressCallback, write_zip

DIGEST_PATTERN = re.compile("[0-9a-f]{64}")


class _MovableFile(File):
    """A file that FileSystemStorage renames instead of copying, so that a crash never leaves a partial blob."""

    def temporary_file_path(self) -> str:
        return str(self.name)


def _get_storage_name(digest: str) -> str:
    return f"{digest[:2]}/{digest}"


@contextmanager
def lock_path(path: Path, operation: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Hold the flock `operation` on `path`.

    It ends with the process, so cleanup can tell used files from stale ones.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


class LockingUploadHandler(TemporaryFileUploadHandler):
    """An upload handler that locks its temporary file, so that cleanup does not delete a slow upload."""

    def new_file(self, *arguments: Any, **options: Any) -> None:
        super().new_file(*arguments, **options)
        fcntl.flock(self.file.fileno(), fcntl.LOCK_SH)


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a locked temporary directory in the site's scratch directory."""
    with tempfile.TemporaryDirectory(dir=settings.FILE_UPLOAD_TEMP_DIR) as directory, lock_path(Path(directory)):
        yield Path(directory)


def get_marker_directory() -> Path:
    """Return the directory with an empty marker file for each unreferenced blob. A lock on it blocks their deletion."""
    return Path(settings.HOME, "unused")


def retain_blob(digest: str) -> bool:
    """Restart the garbage collection's grace period for the blob `digest`, and return whether it is stored."""
    pin_blob(digest)
    with lock_path(get_marker_directory()):
        (get_marker_directory() / digest).unlink(missing_ok=True)
    return has_blob(digest)


def store_blob(path: Path, *, digest: str = "") -> str:
    """Store a copy of the file at `path`, and return its digest. Pass `digest` if it is already computed."""
    digest = digest or compute_sha256(path)
    if not retain_blob(digest):
        with create_scratch_directory() as directory:
            copy = directory / digest
            if path.is_relative_to(settings.FILE_UPLOAD_TEMP_DIR):
                copy.hardlink_to(path)
            else:
                shutil.copyfile(path, copy)
            with copy.open("rb") as stream:
                os.fsync(stream.fileno())
                default_storage.save(_get_storage_name(digest), _MovableFile(stream, str(copy)))
    return digest


def store_zip(root: Path, files: Iterable[Path], *, on_progress: ProgressCallback | None = None) -> str:
    """Store a zip of `files`, named relative to `root`, and return its digest."""
    with create_scratch_directory() as directory:
        with (directory / "files.zip").open("wb") as stream:
            write_zip(stream, root, files, on_progress=on_progress)
        return store_blob(directory / "files.zip")


def find_equivalent_zip(digest: str, earlier_digests: list[str]) -> str:
    """Return the one of `earlier_digests` whose zip has the same members as the zip `digest`, or else `digest`.

    Another zlib version compresses the same files to different bytes.
    """
    if digest in earlier_digests:
        return digest
    return next(
        (
            candidate
            for candidate in earlier_digests
            if has_blob(candidate) and _list_zip_members(candidate) == _list_zip_members(digest)
        ),
        digest,
    )


def _list_zip_members(digest: str) -> list[tuple[str, int, int]]:
    with open_blob(digest) as source, zipfile.ZipFile(source) as archive:
        return [(member.filename, member.file_size, member.CRC) for member in archive.infolist()]


def create_temporary_zip(root: Path, files: Iterable[Path]) -> IO[bytes]:
    """Return a temporary zip of `files`, named relative to `root`, which is deleted when it is closed."""
    stream = tempfile.TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR)  # noqa: SIM115
    write_zip(stream, root, files)
    stream.seek(0)
    return stream


def has_blob(digest: str) -> bool:
    return default_storage.exists(_get_storage_name(digest))


def get_size(digest: str) -> int:
    return default_storage.size(_get_storage_name(digest))


def delete_blob(digest: str) -> None:
    default_storage.delete(_get_storage_name(digest))


def list_digests() -> set[str]:
    if hasattr(default_storage, "list_names"):
        names = default_storage.list_names()
    else:
        root = Path(default_storage.path(""))
        names = (path.relative_to(root).as_posix() for path in root.glob("??/*"))
    return {name[3:] for name in names if DIGEST_PATTERN.fullmatch(name[3:]) and name == _get_storage_name(name[3:])}


def open_blob(digest: str) -> File[bytes]:
    return default_storage.open(_get_storage_name(digest))


def copy_blob(digest: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_blob(digest) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target)


@contextmanager
def open_local_copy(digest: str, name: str) -> Iterator[Path]:
    """Yield the path of a temporary copy of the blob `digest`, with the file name `name`."""
    with create_scratch_directory() as directory:
        copy_blob(digest, directory / name)
        yield directory / name


def extract_zip(digest: str, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    with open_blob(digest) as source, zipfile.ZipFile(source) as archive:
        archive.extractall(directory)


@contextmanager
def open_unzipped(digest: str) -> Iterator[Path]:
    """Yield a temporary directory with the extracted contents of the zip blob `digest`."""
    with create_scratch_directory() as directory:
        extract_zip(digest, directory)
        yield directory
