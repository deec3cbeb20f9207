"""Detecting, extracting and writing zip and tar archives. Extraction treats every archive as untrusted."""

import gzip
import os
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any, cast

from blindrun_tasks.core.formatting import escape_unprintable, quote_value
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.limited_stream import LimitedStream

MAX_DEPTH = 32
MAX_WORKBOOK_PARTS = 10_000
_MAX_TAR_HEADER_BYTES = 1 << 16
_MEAN_TAR_HEADER_BYTES = 1 << 13
_MAX_TAR_HEADER_FIELDS = 100
_UNSUPPORTED_TAR_MESSAGE = "The tar archive has a sparse file or an oversized header. Pack it again as a zip."
_ZIP_ENTRY_BYTES = 1000
_MAX_HEADER_OFFSET = 1 << 40  # seeking much farther raises a file system error
_EMPTY_TAR = bytes(512)
_GZIP_MAGIC = b"\x1f\x8b"
CORRUPT_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    zlib.error,
    EOFError,
    ValueError,
    NotImplementedError,
    OverflowError,
    RecursionError,
)


type ProgressCallback = Callable[[int, int], None]  # receives the number of finished files, and of all files


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    file_type: int
    open: Callable[[], Any]


def is_archive(path: Path) -> bool:
    """Return whether `path` is a zip or a tar, but not an Excel workbook or a single compressed file.

    It tests the content, since stored files lose their names.
    """
    start = read_first_bytes(path)
    if not start.startswith(_GZIP_MAGIC):
        return not is_workbook(path) and (_is_zip(start) or is_tar(start))
    has_tar_name = path.name.lower().endswith((".tar.gz", ".tgz"))
    try:
        with gzip.open(path) as file:
            return has_tar_name or is_tar(file.read(512))
    except CORRUPT_ARCHIVE_ERRORS:  # Unpacking reports the damage, unless the name is that of a single file.
        return has_tar_name or not path.name.lower().endswith(".gz")


def is_packed_directory(path: Path) -> bool:
    """Return whether `path` is a tar, or a zip that is not a file format of its own, such as .npz or .pt."""
    start = read_first_bytes(path)
    if _is_zip(start):
        return is_archive(path) and (not path.suffix or ".zip" in path.name.lower())
    if start.startswith(_GZIP_MAGIC):
        try:
            with gzip.open(path) as file:
                start = file.read(512)
        except CORRUPT_ARCHIVE_ERRORS:
            return True  # so that unpacking reports the damage
    return is_tar(start)


def is_tar(start: bytes) -> bool:
    """Return whether `start`, a file's first 512 bytes, begins a tar archive."""
    return start[257:263] in (b"ustar\0", b"ustar ") or start == _EMPTY_TAR


def is_columnar(start: bytes) -> bool:
    """Return whether `start`, a file's first bytes, begins a Parquet file, or an Arrow IPC file or stream."""
    return start.startswith((b"PAR1", b"ARROW1\0\0", b"\xff\xff\xff\xff"))


def is_workbook(path: Path) -> bool:
    """Return whether the content of `path` is an xlsx workbook."""
    if not _is_zip(read_first_bytes(path)):
        return False
    try:
        with open_zip(path, MAX_WORKBOOK_PARTS) as archive:
            return "xl/workbook.xml" in archive.namelist()
    except (InputError, *CORRUPT_ARCHIVE_ERRORS):
        return False


def read_first_bytes(path: Path) -> bytes:
    """Return the first 512 bytes of `path`, which identify its format."""
    with path.open("rb") as file:
        return file.read(512)


def write_zip(
    stream: IO[bytes], root: Path, files: Iterable[Path], *, on_progress: ProgressCallback | None = None
) -> None:
    """Write a zip of `files` to `stream`, with names relative to `root`. It depends only on names and contents."""
    paths = sorted(files)
    done_count, file_count = 0, sum(not path.is_dir() for path in paths) if on_progress else 0
    with zipfile.ZipFile(stream, "w") as archive:
        for path in paths:
            name = path.relative_to(root).as_posix()
            if path.is_dir():
                if not any(path.iterdir()):
                    archive.mkdir(name, 0o755)
                continue
            member = create_zip_member(name, path.stat().st_size)
            with path.open("rb") as source, archive.open(member, "w") as destination:
                shutil.copyfileobj(source, destination)
            if on_progress:
                on_progress(done_count := done_count + 1, file_count)


def create_zip_member(name: str, size: int) -> zipfile.ZipInfo:
    """Return the header of a compressed file of `size` bytes, with a fixed time and mode."""
    member = zipfile.ZipInfo(name)
    member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, size
    member._compresslevel = 1  # type: ignore[attr-defined]  # several times faster than the default
    member.external_attr = (stat.S_IFREG | 0o644) << 16
    return member


def unpack_archive(archive: Path, destination: Path, *, max_bytes: int, max_files: int) -> None:
    """Extract the regular files of `archive` into `destination`, which the caller must remove after an InputError."""
    destination.mkdir(parents=True, exist_ok=True)
    with _open_members(archive, max_bytes, max_files) as members:
        _extract_members(members, destination)


@contextmanager
def open_archive_files(
    archive: Path, *, max_bytes: int, max_files: int
) -> Iterator[Iterator[tuple[PurePosixPath, int, Callable[[], IO[bytes]]]]]:
    """Yield an iterator of the path, size and opener of each file of `archive`, with the checks of `unpack_archive`.

    A file can be read until the iterator advances. Damage that is found inside the block raises InputError.
    """
    with _open_members(archive, max_bytes, max_files) as members:
        yield ((path, member.size, member.open) for path, member in members if member.file_type == stat.S_IFREG)


@contextmanager
def _open_members(archive: Path, max_bytes: int, max_files: int) -> Iterator[Iterable[tuple[PurePosixPath, _Member]]]:
    try:
        if _is_zip(read_first_bytes(archive)):
            with open_zip(archive, max_files) as zip_file:
                # A zip has a central directory, so it can be rejected before anything is written.
                yield list(_validate_members(_iter_zip_members(zip_file), max_bytes, max_files))
        else:
            with closing(_iter_tar_members(archive)) as members:
                yield _validate_members(members, max_bytes, max_files)
    except CORRUPT_ARCHIVE_ERRORS as error:
        cause = escape_unprintable(str(error)[:100])
        raise InputError(f"This is not a complete zip or tar archive ({cause}). Pack it again.") from None


@contextmanager
def open_unpacked(
    path: Path, *, max_bytes: int, max_files: int, should_unpack: Callable[[Path], bool] = is_archive
) -> Iterator[Path]:
    """Yield a temporary directory with the contents of `path` if `should_unpack` accepts it, or else `path` itself."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir() or not should_unpack(path):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        unpack_archive(path, Path(directory), max_bytes=max_bytes, max_files=max_files)
        yield Path(directory)


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is a hidden file, or a metadata or lock file of a file manager or editor."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def list_visible_files(directory: Path) -> list[Path]:
    """Return the regular files below `directory`, sorted, without ignored names. Links are not followed."""
    paths = []
    for parent, directory_names, file_names in os.walk(directory):
        directory_names[:] = [name for name in directory_names if not is_ignored_name(name)]
        paths += [Path(parent, name) for name in file_names if not is_ignored_name(name)]
    return sorted(path for path in paths if stat.S_ISREG(path.lstat().st_mode))


def _is_zip(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def _validate_members(
    members: Iterable[_Member], max_bytes: int, max_files: int
) -> Iterator[tuple[PurePosixPath, _Member]]:
    """Yield each of `members` with its relative path. Raise InputError for an unsafe one or an exceeded limit."""
    total_bytes = file_count = 0
    directories: set[tuple[str, ...]] = set()
    for member_count, member in enumerate(members, 1):
        path = _parse_member_path(member.name)
        if member.file_type not in (stat.S_IFREG, stat.S_IFDIR) or member.size < 0:
            raise InputError(f"{quote_value(member.name)} is a link or a special file. Pack the file itself.")
        total_bytes += member.size
        file_count += member.file_type == stat.S_IFREG
        directories.update(path.parts[:depth] for depth in range(1, len(path.parts)))
        if total_bytes > max_bytes:
            raise InputError(f"The archive unpacks to more than {max_bytes:,} bytes. Remove what is not needed.")
        if file_count > max_files or max(member_count - file_count, len(directories)) > max_files + MAX_DEPTH:
            raise InputError(_describe_file_limit(max_files))
        yield path, member


def _describe_file_limit(max_files: int) -> str:
    return f"The archive holds more than {max_files:,} files or directories. Remove what is not needed."


def _parse_member_path(name: str) -> PurePosixPath:
    """Return `name` as a relative path. Raise InputError if it escapes the archive, or is too long or too deep."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or PureWindowsPath(name).is_absolute():
        raise InputError(f"{quote_value(name)} points outside the archive. Pack it from inside the directory.")
    if (
        len(path.parts) > MAX_DEPTH
        or len(os.fsencode(name)) > 900
        or any(len(os.fsencode(part)) > 255 for part in path.parts)
    ):
        raise InputError(f"The path {quote_value(name)} in the archive is too long or too deep. Shorten it.")
    return path


def _extract_members(members: Iterable[tuple[PurePosixPath, _Member]], destination: Path) -> None:
    for path, member in members:
        _extract_member(member, destination / path)


def _extract_member(member: _Member, target: Path) -> None:
    try:
        if member.file_type == stat.S_IFDIR:
            target.mkdir(parents=True, exist_ok=True)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        # Both libraries stop at a member's declared size, which has been counted.
        with member.open() as source, target.open("xb") as destination:
            shutil.copyfileobj(source, destination)
    except FileExistsError, NotADirectoryError, IsADirectoryError:
        raise InputError(f"The archive holds {quote_value(member.name)} twice. Pack it again.") from None


@contextmanager
def open_zip(path: Path, max_files: int) -> Iterator[zipfile.ZipFile]:
    """Open the zip at `path`. `max_files` is enforced approximately, only to bound the central directory's memory."""

    def compute_cost(listing: bytes) -> int:
        return max(len(listing), _ZIP_ENTRY_BYTES * listing.count(b"PK\x01\x02"))

    with path.open("rb") as file:
        stream = LimitedStream(
            file, _ZIP_ENTRY_BYTES * (2 * max_files + 2000), _describe_file_limit(max_files), compute_cost
        )
        with zipfile.ZipFile(cast(IO[bytes], stream)) as archive:
            stream.budget = None
            for info in archive.infolist():
                _check_zip_member(info)
            yield archive


def _check_zip_member(info: zipfile.ZipInfo) -> None:
    if info.flag_bits & 1:
        raise InputError("The zip file has a password. Pack it again without one.")
    # zipfile inflates the other methods in one piece, whatever size the member declares.
    if (
        info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        or not 0 <= info.header_offset < _MAX_HEADER_OFFSET
    ):
        raise InputError("The zip file is damaged or uses an unusual compression. Pack it again with the default.")


def _iter_zip_members(archive: zipfile.ZipFile) -> Iterator[_Member]:
    for info in archive.infolist():
        file_type = stat.S_IFMT(info.external_attr >> 16) or stat.S_IFREG
        if info.filename.endswith(("/", "\\")):
            file_type = stat.S_IFDIR
        yield _Member(info.filename, info.file_size, file_type, partial(archive.open, info))


def _iter_tar_members(path: Path) -> Generator[_Member]:
    opener: Callable[..., IO[bytes] | gzip.GzipFile] = (
        gzip.open if read_first_bytes(path).startswith(_GZIP_MAGIC) else open
    )
    with opener(path, "rb") as file:
        stream = LimitedStream(file, _MAX_TAR_HEADER_BYTES, _UNSUPPORTED_TAR_MESSAGE)
        with tarfile.open(fileobj=cast(IO[bytes], stream), mode="r:") as archive:
            while info := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                if info.issparse() or len(info.pax_headers) > _MAX_TAR_HEADER_FIELDS:
                    raise InputError(_UNSUPPORTED_TAR_MESSAGE)
                unused_budget, stream.budget = stream.budget or 0, None
                file_type = stat.S_IFDIR if info.isdir() else stat.S_IFREG if info.isreg() else stat.S_IFLNK
                yield _Member(info.name, info.size, file_type, partial(archive.extractfile, info))
                stream.budget = min(unused_budget + _MEAN_TAR_HEADER_BYTES, _MAX_TAR_HEADER_BYTES)
