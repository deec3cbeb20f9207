"""Detecting and decompressing a single file in gzip, bzip2, xz or zstd."""

import bz2
import gzip
import lzma
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from blindrun_tasks.core.formatting import quote_value
from blindrun_tasks.errors import InputError

COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_BLOCK_BYTES = 1 << 20
_DECOMPRESSORS: dict[bytes, Callable[[Path], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": zstd.open,
}


def find_decompressor(start: bytes) -> Callable[[Path], Any] | None:
    """Return the function that opens a compressed file whose first bytes are `start`, or None for another file."""
    return next((opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None)


@contextmanager
def open_decompressed(path: Path, max_bytes: int) -> Iterator[Path]:
    """Yield a decompressed temporary copy of `path` with the same name, or `path` itself if it is not compressed."""
    with path.open("rb") as file:
        opener = find_decompressor(file.read(16))
    if opener is None:
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="blindrun-") as directory:
        with Path(directory, path.name).open("wb") as copy:
            for block in _iter_blocks(path, opener):
                if copy.tell() + len(block) > max_bytes:
                    raise InputError(
                        f"{quote_value(path.name)} decompresses to more than {max_bytes:,} bytes. "
                        "Remove what is not needed."
                    )
                copy.write(block)
        yield Path(copy.name)


def _iter_blocks(path: Path, opener: Callable[[Path], Any]) -> Iterator[bytes]:
    try:
        with opener(path) as stream:
            while block := stream.read(_BLOCK_BYTES):
                yield block
    except DECOMPRESSION_ERRORS as error:
        if getattr(error, "errno", None):  # a failure of the storage, not of the file
            raise
        raise InputError(
            f"{quote_value(path.name)} is a damaged or incomplete compressed file. Copy it again."
        ) from None
