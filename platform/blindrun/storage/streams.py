"""Files that are generated while they are read, so that a download starts at once and needs no temporary copy."""

import io
import zipfile
from collections.abc import Buffer, Iterable, Iterator, Mapping
from typing import IO, cast

from blindrun.storage import blobs
from blindrun_tasks.formats.archives import ProgressCallback, create_zip_member

CHUNK_BYTES = 1 << 20


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], size: int | None) -> None:
        self._chunks, self._remainder, self.size = chunks, memoryview(b""), size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        target = memoryview(buffer)
        self._remainder = self._remainder or memoryview(next(filter(None, self._chunks), b""))
        count = min(len(target), len(self._remainder))
        target[:count], self._remainder = self._remainder[:count], self._remainder[count:]
        return count


class _ChunkWriter(io.RawIOBase):
    """A file that buffers what is written until `take_chunk`. It cannot seek, so `zipfile` only appends to it."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def write(self, data: Buffer) -> int:
        self._buffer += data
        return memoryview(data).nbytes

    def take_chunk(self) -> bytes:
        chunk, self._buffer = bytes(self._buffer), bytearray()
        return chunk


def open_chunks(chunks: Iterator[bytes], size: int | None = None) -> IO[bytes]:
    """Return a file that reads `chunks`. `size` is their total length, which `send_attachment` sends if it is known."""
    return cast(IO[bytes], _ChunkReader(chunks, size))


def read_blob_chunks(digest: str) -> Iterator[bytes]:
    with blobs.open_blob(digest) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def stream_zip(members: Mapping[str, bytes | str], *, on_progress: ProgressCallback | None = None) -> Iterator[bytes]:
    """Yield a zip of `members`, which maps each name to its content or to a blob's digest."""
    output = _ChunkWriter()
    with zipfile.ZipFile(cast(IO[bytes], output), "w") as archive:
        for done_count, (name, source) in enumerate(members.items(), 1):
            chunks: Iterable[bytes] = [source] if isinstance(source, bytes) else read_blob_chunks(source)
            size = len(source) if isinstance(source, bytes) else blobs.get_size(source)
            with archive.open(create_zip_member(name, size), "w") as destination:
                for chunk in chunks:
                    destination.write(chunk)
                    yield output.take_chunk()
            if on_progress:
                on_progress(done_count, len(members))
    yield output.take_chunk()
