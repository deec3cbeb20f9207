"""Pins on the blobs that a request or a background job has stored, and whose records it may not have committed yet."""

import fcntl
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import IO, Any

from django.conf import settings

# `clean_scratch` deletes a file with this prefix after its process was killed.
PIN_FILE_PREFIX = "tmp-pins-"


class _PinFile(ExitStack):
    """A locked scratch file with one digest on each line. The first `add_digest` creates it."""

    _file: IO[bytes] | None = None

    def add_digest(self, digest: str) -> None:
        if self._file is None:
            options: dict[str, Any] = {"prefix": PIN_FILE_PREFIX, "dir": settings.FILE_UPLOAD_TEMP_DIR}
            self._file = self.enter_context(tempfile.NamedTemporaryFile(buffering=0, **options))  # noqa: SIM115
            fcntl.flock(self._file, fcntl.LOCK_SH)
        self._file.write(f"{digest}\n".encode())


_current_pin_file: ContextVar[_PinFile | None] = ContextVar("pin_file", default=None)


@contextmanager
def hold_pins() -> Iterator[None]:
    """Protect each blob that the block stores or retains from erasure, until the block ends."""
    with _PinFile() as pin_file, _current_pin_file.set(pin_file):
        yield


def pin_blob(digest: str) -> None:
    """Pin `digest` until the enclosing `hold_pins` block ends. Outside such a block, do nothing."""
    if pin_file := _current_pin_file.get():
        pin_file.add_digest(digest)


def list_pinned_digests() -> set[str]:
    """Return the digests that any process has pinned."""
    digests: set[str] = set()
    for path in settings.FILE_UPLOAD_TEMP_DIR.glob(f"{PIN_FILE_PREFIX}*"):
        with suppress(FileNotFoundError):
            digests.update(path.read_text().split())
    return digests
