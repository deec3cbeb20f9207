"""Streaming storage in an S3 bucket. The files of django-storages download a whole object before the first read."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.core.files import File
from storages.backends.s3 import S3Storage
from urllib3.exceptions import SSLError

TRANSFER_CONFIG = TransferConfig(multipart_threshold=32 << 20, multipart_chunksize=32 << 20, max_concurrency=4)
MAX_READ_RETRIES = 3
# botocore does not wrap a TLS error that occurs while a body is being read.
CONNECTION_ERRORS = (BotoCoreError, SSLError)


@contextmanager
def _convert_errors() -> Iterator[None]:
    """Convert boto3's errors to OSError, so that callers are independent of the storage backend."""
    try:
        yield
    except (*CONNECTION_ERRORS, Boto3Error, ClientError) as error:
        is_missing = isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] == 404
        raise (FileNotFoundError if is_missing else ConnectionError)(f"The S3 storage failed: {error}") from error


class _ObjectReader(io.RawIOBase):
    """A seekable stream of an S3 object, which resumes at its position after a connection error."""

    def __init__(self, client: Any, object_parameters: dict[str, str]) -> None:
        self._client, self._object_parameters = client, object_parameters
        self._body: Any = None
        self._position = 0
        self.size: int = client.head_object(**object_parameters)["ContentLength"]

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError(f"The position must not be negative; got {position}.")
        if position != self._position:
            self._close_body()
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        with _convert_errors():
            for _ in range(MAX_READ_RETRIES):
                try:
                    return self._read_into(buffer)
                except CONNECTION_ERRORS:
                    self._close_body()
            return self._read_into(buffer)

    def close(self) -> None:
        self._close_body()
        super().close()

    def _read_into(self, buffer: Any) -> int:
        if self._position >= self.size:
            return 0
        if self._body is None:
            self._body = self._client.get_object(**self._object_parameters, Range=f"bytes={self._position}-")["Body"]
        chunk = self._body.read(len(buffer))
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        return len(chunk)

    def _close_body(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None


class StreamingS3Storage(S3Storage):
    def __init__(self, **options: Any) -> None:
        config = Config(
            connect_timeout=3,
            read_timeout=60,
            retries={"mode": "standard", "total_max_attempts": 3},
            max_pool_connections=32,
            s3={"addressing_style": "path" if options.get("endpoint_url") else "auto"},
            # Not every S3 server supports the newer checksums, and a blob's name is already its checksum.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
        super().__init__(client_config=config, security_token=None, session_profile=None, **options)

    @cached_property
    def connection(self) -> Any:
        """One resource for the process, to save memory. Only its client is used, which is thread-safe."""
        return super().connection

    @property
    def _client(self) -> Any:
        return self.connection.meta.client

    def _get_object_parameters(self, name: str) -> dict[str, str]:
        return {"Bucket": self.bucket_name, "Key": self._normalize_name(name)}

    @_convert_errors()
    def _open(self, name: str, mode: str = "rb") -> File[bytes]:
        reader = _ObjectReader(self._client, self._get_object_parameters(name))
        file = File(io.BufferedReader(reader, 1 << 20), name)
        file.size = reader.size
        return file

    @_convert_errors()
    def _save(self, name: str, content: Any) -> str:
        if hasattr(content, "temporary_file_path"):  # Parts are then read as they are sent, and not queued in memory.
            self._client.upload_file(
                content.temporary_file_path(), **self._get_object_parameters(name), Config=TRANSFER_CONFIG
            )
        else:
            self._client.put_object(**self._get_object_parameters(name), Body=content.read())
        return name

    exists = _convert_errors()(S3Storage.exists)
    delete = _convert_errors()(S3Storage.delete)

    @_convert_errors()
    def check_bucket(self) -> None:
        """Raise OSError unless the bucket can be listed.

        HeadBucket would fail for a key that may list only its prefix.
        """
        self._client.list_objects_v2(Bucket=self.bucket_name, Prefix=self._prefix, MaxKeys=1)

    def list_names(self) -> Iterator[str]:
        with _convert_errors():
            for item in self._iterate_pages("list_objects_v2", "Contents"):
                yield item["Key"].removeprefix(self._prefix)

    @_convert_errors()
    def abort_uploads(self, *, started_before: datetime) -> None:
        """Abort the multipart uploads started before `started_before`. S3 bills for their parts until then."""
        for upload in self._iterate_pages("list_multipart_uploads", "Uploads"):
            upload_parameters = {"Bucket": self.bucket_name, "Key": upload["Key"], "UploadId": upload["UploadId"]}
            with suppress(self._client.exceptions.NoSuchUpload):  # it has just been completed
                if (
                    started_at := upload.get("Initiated") or self._get_first_part_time(upload_parameters)
                ) and started_at < started_before:
                    self._client.abort_multipart_upload(**upload_parameters)

    def _get_first_part_time(self, upload_parameters: dict[str, str]) -> datetime | None:
        """Return the time of the upload's first part, for servers that do not report when an upload started."""
        parts = self._client.list_parts(**upload_parameters, MaxParts=1).get("Parts")
        return parts[0]["LastModified"] if parts else None

    @property
    def _prefix(self) -> str:
        return f"{self.location}/"

    def _iterate_pages(self, operation: str, key: str) -> Iterator[Any]:
        for page in self._client.get_paginator(operation).paginate(Bucket=self.bucket_name, Prefix=self._prefix):
            yield from page.get(key, [])
