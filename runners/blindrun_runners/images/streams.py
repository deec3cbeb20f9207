"""Sequential reading of untrusted, possibly compressed tar streams in constant memory."""

import bz2
import gzip
import hashlib
import lzma
import tarfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, Any, cast

from blindrun_runners.errors import ImageError

CHUNK_BYTES = 2**18
MAX_HEADER_BYTES = 2**18
MAX_XZ_MEMORY_BYTES = 2**27  # twice what `xz -9` needs, and the same as zstd allows by default
CORRUPTION_ERRORS = (
    EOFError,
    OSError,
    ValueError,
    RecursionError,
    tarfile.TarError,
    zlib.error,
    lzma.LZMAError,
    zstd.ZstdError,
)
DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    b"\xfd7zXZ\x00": lambda source: _XzReader(source),
    b"BZh": bz2.open,
    b"\x28\xb5\x2f\xfd": zstd.open,
}
EXTENDED_HEADER_TYPES = (
    tarfile.XHDTYPE,
    tarfile.XGLTYPE,
    tarfile.SOLARIS_XHDTYPE,
    tarfile.GNUTYPE_LONGNAME,
    tarfile.GNUTYPE_LONGLINK,
)


class Stream:
    """A forward-only file object over `read`.

    With `size`, it covers the next `size` bytes, and raises EOFError if `read` returns fewer.
    """

    def __init__(self, read: Callable[[int], bytes], size: int | None = None) -> None:
        self._read = read
        self._remaining_bytes = size
        self._buffer = b""
        self._position = 0
        self.has_reached_eof = False

    def peek(self, count: int) -> bytes:
        while len(self._buffer) < count and self._remaining_bytes != 0:
            missing_count = count - len(self._buffer)
            data = self._read(min(missing_count, self._remaining_bytes or missing_count))
            if not data:
                if self._remaining_bytes:
                    raise EOFError
                break
            if self._remaining_bytes:
                self._remaining_bytes -= len(data)
            self._buffer += data
        return self._buffer[:count]

    def read(self, count: int) -> bytes:
        data = self.peek(count)
        self._buffer = self._buffer[len(data) :]
        self._position += len(data)
        self.has_reached_eof |= len(data) < count
        return data

    def iter_chunks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(CHUNK_BYTES), b"")

    def drain(self) -> None:
        for _ in self.iter_chunks():
            pass

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        if position < self._position:
            raise tarfile.StreamError("a tar member requires a backward seek")
        while self._position < position and self.read(min(CHUNK_BYTES, position - self._position)):
            pass


class _XzReader:
    """An xz decompressor with a memory limit. lzma.open has none, and a file can request a dictionary of 4 GB."""

    def __init__(self, source: Stream) -> None:
        self._source = source
        self._decompressor = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY_BYTES)

    def read(self, count: int) -> bytes:
        while True:
            if self._decompressor.eof:
                if not (compressed := self._decompressor.unused_data or self._source.read(CHUNK_BYTES)):
                    return b""
                self._decompressor = lzma.LZMADecompressor(memlimit=MAX_XZ_MEMORY_BYTES)
            elif not self._decompressor.needs_input:
                compressed = b""
            elif not (compressed := self._source.read(CHUNK_BYTES)):
                raise EOFError
            if data := self._decompressor.decompress(compressed, count):
                return data


class Budget:
    """A counter that raises `error` when more than `limit` is consumed, to stop a decompression bomb early."""

    def __init__(self, limit: int, error: ImageError) -> None:
        self._remaining = limit
        self._error = error

    def consume(self, count: int) -> None:
        self._remaining -= count
        if self._remaining < 0:
            raise self._error


class HashedStream(Stream):
    """A stream that computes the SHA-256 digest of `source` and charges its bytes to `budget`."""

    def __init__(self, source: Stream, budget: Budget) -> None:
        self._hash = hashlib.sha256()

        def read(count: int) -> bytes:
            data = source.read(count)
            budget.consume(len(data))
            self._hash.update(data)
            return data

        super().__init__(read)

    def compute_digest(self) -> str:
        self.drain()
        return "sha256:" + self._hash.hexdigest()


def find_decompressor(stream: Stream) -> Callable[[Any], Any] | None:
    prefix = stream.peek(6)
    return next((opener for magic, opener in DECOMPRESSORS.items() if prefix.startswith(magic)), None)


def open_decompressed(stream: Stream) -> Stream:
    opener = find_decompressor(stream)
    return Stream(opener(stream).read) if opener else stream


class _BoundedTarInfo(tarfile.TarInfo):
    """A TarInfo that rejects oversized extended headers and sparse files. tarfile reads both into memory, whatever size
    they declare.

    `docker save` writes neither.
    """

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type == tarfile.GNUTYPE_SPARSE:
            self._reject_sparse()
        if self.type in EXTENDED_HEADER_TYPES and not 0 <= self.size <= MAX_HEADER_BYTES:
            raise ImageError("The archive has an oversized tar header. Create it again with `docker save`.")
        return super()._proc_member(tar)  # type: ignore[misc]

    def _reject_sparse(self, *_: object) -> None:
        raise ImageError("The archive has a sparse file, which could unpack to any size. Rebuild with `docker build`.")

    _proc_gnusparse_00 = _proc_gnusparse_01 = _proc_gnusparse_10 = _reject_sparse


def iter_tar_members(stream: Stream) -> Iterator[tarfile.TarInfo]:
    """Yield the members of the tar `stream`, which is positioned at the content of the member last yielded."""
    with tarfile.TarFile(fileobj=cast(IO[bytes], stream), tarinfo=_BoundedTarInfo) as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]
            tar.pax_headers = {}
            if member.size < 0:
                raise tarfile.ReadError("a tar member has a negative size")
            yield member
