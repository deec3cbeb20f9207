"""The partial files of resumable uploads. A file's size is the offset at which its upload resumes."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from django.conf import settings


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class PartialUploads:
    """The partial files in one subdirectory of the scratch directory, each named after the ID of its record."""

    directory_name: str

    def get_path(self, record_id: int) -> Path:
        return self._get_directory() / str(record_id)

    def list_ids(self) -> list[int]:
        return [int(path.name) for path in self._get_directory().iterdir()]

    @contextmanager
    def lock_file(self, record_id: int) -> Iterator[IO[bytes] | None]:
        """Yield the locked file of `record_id`, positioned at its end, or None if another request holds it."""
        path = self.get_path(record_id)
        with path.open("ab") as partial_file:
            try:
                fcntl.flock(partial_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_locked = os.path.samestat(path.stat(), os.fstat(partial_file.fileno()))
            except BlockingIOError, FileNotFoundError:
                is_locked = False
            partial_file.seek(0, os.SEEK_END)
            yield partial_file if is_locked else None

    def _get_directory(self) -> Path:
        directory = Path(settings.FILE_UPLOAD_TEMP_DIR, self.directory_name)
        directory.mkdir(exist_ok=True)
        return directory


def append_part(partial_file: IO[bytes], offset: int, stream: Readable, *, size: int) -> bool:
    """Append `stream` to `partial_file` if that ends at `offset`, up to `size` bytes in all. Return if it has them."""
    if offset == partial_file.tell():
        while chunk := stream.read(min(1 << 20, max(0, size - partial_file.tell()))):
            partial_file.write(chunk)
    partial_file.flush()
    return partial_file.tell() >= size
