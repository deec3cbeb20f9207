"""The backup file format: a tar stream of a manifest, the database records and the blobs. It imports no Django."""

import hashlib
import io
import json
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import IO, Annotated, Any

import pydantic

from blindrun_runners.errors import RunnerError

FORMAT_VERSION = 1
MANIFEST_FILE, CHECKSUM_FILE, RECORDS_FILE = "blindrun-backup.json", "blindrun-backup.sha256", "records.jsonl.gz"
MAX_MANIFEST_BYTES = 256 << 20
CHUNK_BYTES = 1 << 20
Digest = Annotated[str, pydantic.Field(pattern="^[0-9a-f]{64}$")]


class Manifest(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format: int = FORMAT_VERSION
    made_at: datetime
    migrations: list[tuple[str, str]]
    rows: dict[str, int]
    secrets: dict[Annotated[str, pydantic.Field(pattern=r"^\w[^/\x00]*$")], bytes]
    records: Digest
    files: list[Digest]
    missing: list[Digest]


def _create_corruption_error(reason: str) -> RunnerError:
    return RunnerError(f"The backup is damaged or incomplete: {reason}. Copy it again, or use another.")


class HashingReader(io.RawIOBase):
    """A reader that computes the SHA-256 of the bytes read from `source`."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source, self.hash = source, hashlib.sha256()

    def read(self, size: int = -1) -> bytes:
        self.hash.update(chunk := self._source.read(size))
        return chunk


class BackupWriter:
    def __init__(self, stream: IO[bytes], manifest: Manifest) -> None:
        self._tar = tarfile.open(fileobj=stream, mode="w|", bufsize=CHUNK_BYTES)  # noqa: SIM115
        self._tar.copybufsize = CHUNK_BYTES  # type: ignore[attr-defined]
        self._mtime = manifest.made_at.timestamp()
        manifest_json = manifest.model_dump_json().encode()
        checksum = self.add_member(MANIFEST_FILE, io.BytesIO(manifest_json), len(manifest_json)).encode()
        self.add_member(CHECKSUM_FILE, io.BytesIO(checksum), len(checksum))

    def add_member(self, name: str, source: IO[bytes], size: int) -> str:
        """Append `size` bytes of `source` as the member `name`, and return their SHA-256."""
        member, reader = tarfile.TarInfo(name), HashingReader(source)
        member.size, member.mode, member.mtime = size, 0o600, int(self._mtime)
        self._tar.addfile(member, reader)
        return reader.hash.hexdigest()

    def close(self) -> None:
        self._tar.close()


class BackupReader:
    """A sequential reader that expects the members in the order written. It never uses their names as paths."""

    def __init__(self, stream: IO[bytes]) -> None:
        try:
            self._tar = tarfile.open(fileobj=stream, mode="r|*", bufsize=CHUNK_BYTES)  # noqa: SIM115
            with self._open_member(MANIFEST_FILE) as source:
                manifest_json = source.read(MAX_MANIFEST_BYTES)
        except tarfile.TarError, RunnerError, EOFError:
            raise RunnerError("This is not a complete file that `blindrun backup` wrote.") from None
        with self._open_member(CHECKSUM_FILE) as source:
            if source.read(64) != hashlib.sha256(manifest_json).hexdigest().encode():
                raise _create_corruption_error("its manifest does not match its checksum")
        try:
            format_version: Any = json.loads(manifest_json)["format"]
            if format_version != FORMAT_VERSION:
                raise RunnerError(
                    f"The backup has format {format_version!r}, and this version reads {FORMAT_VERSION}. Upgrade first."
                )
            self.manifest = Manifest.model_validate_json(manifest_json)
        except ValueError, KeyError, TypeError:
            raise _create_corruption_error("its manifest cannot be read") from None

    def copy_member(self, name: str, digest: str, target: IO[bytes] | None) -> None:
        """Verify that the next member is `name` with the SHA-256 `digest`, and copy it to `target`, if any."""
        with self._open_member(name) as source:
            reader = HashingReader(source)
            while chunk := reader.read(CHUNK_BYTES):
                if target:
                    target.write(chunk)
        if reader.hash.hexdigest() != digest:
            raise _create_corruption_error(f"{name} does not match its checksum")

    @contextmanager
    def _open_member(self, name: str) -> Iterator[IO[bytes]]:
        try:
            member = self._tar.next()
            if member is None or member.name != name or not member.isfile():
                raise _create_corruption_error(f"{name} is missing")
            yield self._tar.extractfile(member)  # type: ignore[misc]
        except (tarfile.TarError, EOFError) as error:
            raise _create_corruption_error(f"it is truncated in {name}") from error


def get_member_name(digest: str) -> str:
    return f"files/{digest}"


def verify_backup(stream: IO[bytes]) -> Manifest:
    """Verify every checksum of the backup in `stream`, and return its manifest."""
    reader = BackupReader(stream)
    reader.copy_member(RECORDS_FILE, reader.manifest.records, None)
    for digest in reader.manifest.files:
        reader.copy_member(get_member_name(digest), digest, None)
    return reader.manifest
