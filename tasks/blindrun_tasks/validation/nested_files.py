"""The plain files inside archives, workbooks, Parquet and compressed files, for the leak checks to read."""

import json
import re
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.archives import (
    CORRUPT_ARCHIVE_ERRORS,
    is_columnar,
    is_tar,
    is_workbook,
    open_zip,
    read_first_bytes,
)
from blindrun_tasks.formats.compression import DECOMPRESSION_ERRORS, find_decompressor
from blindrun_tasks.formats.tables import TableSchema, read_table
from blindrun_tasks.spec.bundle_layout import MAX_BUNDLE_FILES

MAX_FILE_BYTES = 128 << 20  # of each plain file that is unpacked
MAX_UNPACKED_BYTES = 4 << 30  # over all files
MAX_ARCHIVE_DEPTH = 5
_BLOCK_BYTES = 1 << 20
_ZIP_MAGIC = b"PK\x03\x04"
_UNSUPPORTED_FORMATS = (b"7z\xbc\xaf", b"Rar!", b"%PDF")
_FORMATS_WITHOUT_TEXT = (b"\x7fELF", b"\x89PNG", b"\xff\xd8\xff")


@dataclass(frozen=True)
class PlainFile:
    name: str  # prefixed with the names of the archives that hold it
    path: Path  # if it was unpacked, valid until the next file is yielded


@dataclass
class FileWalker:
    """Unpacks nested files within one budget, and records in `incomplete` the names of those not read in full."""

    skipped_members: re.Pattern[str] | None = None
    incomplete: list[str] = field(default_factory=list)
    remaining_bytes: int = MAX_UNPACKED_BYTES
    remaining_files: int = MAX_BUNDLE_FILES

    def walk_paths(self, root: Path, paths: Iterable[Path]) -> Iterator[PlainFile]:
        """Yield the plain files in `paths`, named relative to `root`, from the smallest path to the largest."""
        for path in sorted(filter(Path.is_file, paths), key=lambda path: (path.stat().st_size, path)):
            yield from self.walk(str(path.relative_to(root)), path)

    def walk(self, name: str, path: Path, depth: int = 0) -> Iterator[PlainFile]:
        """Yield `path`, or the plain files in it. A workbook is yielded too, since it is a table."""
        start = read_first_bytes(path)
        if start.startswith(_UNSUPPORTED_FORMATS) or (_is_container(start) and depth == MAX_ARCHIVE_DEPTH):
            self.incomplete.append(name)
        if not _is_container(start) or is_workbook(path):
            yield from [] if start.startswith(_FORMATS_WITHOUT_TEXT) else [PlainFile(name, path)]
        if not _is_container(start) or depth == MAX_ARCHIVE_DEPTH:
            return
        with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
            for member_name, copy_path in self._unpack_members(name, path, Path(directory)):
                yield from self.walk(member_name, copy_path, depth + 1)
                copy_path.unlink()

    def _unpack_members(self, name: str, path: Path, directory: Path) -> Iterator[tuple[str, Path]]:
        with suppress(InputError, *DECOMPRESSION_ERRORS, *CORRUPT_ARCHIVE_ERRORS):
            for member_name, stream in _open_members(path):
                self.remaining_files -= 1
                if min(self.remaining_bytes, self.remaining_files) <= 0:
                    break
                if self.skipped_members and self.skipped_members.search(member_name):
                    continue
                # A compressed file's one member has no name, and keeps the suffix before the compressor's.
                copy_path = directory / f"member{''.join(PurePosixPath(member_name or path.stem).suffixes[-2:])[-50:]}"
                full_name = "/".join(filter(None, (name, member_name)))
                self._copy_member(full_name, stream, copy_path)
                yield full_name, copy_path
            else:
                return
        self.incomplete.append(name)

    def _copy_member(self, name: str, stream: IO[bytes], copy_path: Path) -> None:
        block = stream.read(_BLOCK_BYTES)
        max_bytes = self.remaining_bytes if _is_container(block) else min(MAX_FILE_BYTES, self.remaining_bytes)
        with copy_path.open("wb") as file:
            while block and file.tell() < max_bytes:
                self.remaining_bytes -= file.write(block)
                block = stream.read(_BLOCK_BYTES)
        self.incomplete += [name] * bool(block)


def _is_container(start: bytes) -> bool:
    return start.startswith(_ZIP_MAGIC) or is_tar(start) or is_columnar(start) or find_decompressor(start) is not None


def _open_members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    start = read_first_bytes(path)
    if start.startswith(_ZIP_MAGIC):
        with open_zip(path, MAX_BUNDLE_FILES) as archive:
            for info in sorted(archive.infolist(), key=lambda info: info.file_size):
                with archive.open(info) as stream:
                    yield info.filename, stream
    elif is_columnar(start):
        columns = read_table(path, TableSchema([], max_bytes=MAX_FILE_BYTES, select_extra=list)).extra_columns
        records = (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True))
        yield "rows.jsonl", BytesIO("\n".join(json.dumps(record, ensure_ascii=False) for record in records).encode())
    elif open_compressed := find_decompressor(start):
        with open_compressed(path) as stream:
            yield "", stream
    else:
        with tarfile.open(path, "r:") as tar:
            for member in tar:
                if member.isreg() and (content := tar.extractfile(member)):
                    yield member.name, content
