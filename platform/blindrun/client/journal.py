"""The on-disk state of an unfinished `submit`, with which the same command resumes the same submission."""

import fcntl
import hashlib
import json
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from blindrun.client.credentials import get_client_directory, write_private_json
from blindrun_tasks.errors import InputError

RETENTION_S = 7 * 24 * 3600


@dataclass
class Journal:
    """The digest and the idempotency `key` of a submission in progress. `directory` also holds its saved image."""

    directory: Path
    sha256: str = ""
    key: str = ""

    def begin(self, sha256: str) -> None:
        """Create and store a key for the digest `sha256`. Call this before the request that uses the key."""
        self.sha256, self.key = sha256, uuid.uuid4().hex
        write_private_json(self.directory / "entry.json", {"sha256": self.sha256, "key": self.key})

    def finish(self) -> None:
        self.sha256 = self.key = ""


@contextmanager
def open_journal(*arguments: object) -> Iterator[Journal]:
    """Lock and yield the journal of `arguments`. It is deleted unless the block ends between `begin` and `finish`."""
    root = get_client_directory() / "unfinished"
    directory = root / hashlib.sha256(repr(arguments).encode()).hexdigest()[:32]
    directory.mkdir(parents=True, exist_ok=True)
    for other_directory in root.iterdir():
        with suppress(FileNotFoundError):
            if other_directory != directory and other_directory.stat().st_mtime < time.time() - RETENTION_S:
                shutil.rmtree(other_directory, ignore_errors=True)
    with (directory / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError("The same command is running in another terminal. Wait for it, or stop it.") from None
        journal = Journal(directory)
        with suppress(FileNotFoundError, ValueError, TypeError):
            journal = Journal(directory, **json.loads((directory / "entry.json").read_bytes()))
        try:
            yield journal
        finally:
            if not journal.key:
                shutil.rmtree(directory)
