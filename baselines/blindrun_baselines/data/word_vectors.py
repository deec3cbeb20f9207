"""A reader of fastText's .vec files, which can be gigabytes long. It parses only the lines of the requested words."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from blindrun_baselines.core.errors import BaselineError
from blindrun_baselines.reuse import cache_per_text, compute_fingerprint

Vector = NDArray[np.float32]

MAX_LINE_BYTES = 1 << 17
FORMAT_HINT = (
    "Expected fastText's .vec or .vec.gz, not .bin: UTF-8 lines of a word and its numbers, separated by spaces."
)


def read_vectors(path: Path, words: Sequence[str]) -> list[Vector]:
    """Return the vector of each of `words`. A missing word gets that of its lower-case form, or else zeros."""

    def read_uncached(uncached_words: list[str]) -> list[Vector]:
        try:
            vectors, dimension = _find_vectors(path, {*uncached_words, *map(str.lower, uncached_words)})
        except (OSError, EOFError, zlib.error) as error:
            raise BaselineError(f"Cannot read {path} ({error}). {FORMAT_HINT}") from None
        zeros = np.zeros(dimension, np.float32)
        return [vectors.get(word, vectors.get(word.lower(), zeros)) for word in uncached_words]

    file_status = path.stat()
    return cache_per_text(
        compute_fingerprint("vectors", path.resolve(), file_status.st_size, file_status.st_mtime_ns),
        words,
        read_uncached,
    )


def _find_vectors(path: Path, requested: set[str]) -> tuple[dict[str, Vector], int]:
    """Return the vectors of the `requested` words, and their dimension.

    The first vector is always parsed, as a format check.
    """
    vectors: dict[str, Vector] = {}
    dimension = 0
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb", buffering=1 << 20) as file:
        for line_number, word, numbers in _split_lines(iter(partial(file.readline, MAX_LINE_BYTES), b""), path):
            if not dimension and word.isdigit() and numbers.strip().isdigit() and len(numbers) < 10:
                dimension = int(numbers)  # the header: the word count and the dimension
            elif word in requested or not vectors:
                vector = _parse_vector(numbers, dimension, f"{path}, line {line_number}")
                dimension, vectors[word] = len(vector), vector
                requested.discard(word)
                if not requested:
                    break
    if not vectors:
        raise BaselineError(f"{path} has no vectors. {FORMAT_HINT}")
    return vectors, dimension


def _split_lines(lines: Iterable[bytes], path: Path) -> Iterator[tuple[int, str, bytes]]:
    """Yield the line number, the word and the unparsed numbers of each non-empty line."""
    is_known_utf8 = False
    for line_number, line in enumerate(lines, 1):
        if len(line) == MAX_LINE_BYTES:
            raise BaselineError(f"{path}, line {line_number} is longer than {MAX_LINE_BYTES >> 10} KB. {FORMAT_HINT}")
        if parts := (line.removeprefix(codecs.BOM_UTF8) if line_number == 1 else line).split(None, 1):
            try:
                word = parts[0].decode()
            except UnicodeDecodeError:
                if is_known_utf8:  # vectors from a web crawl have a few invalid words
                    continue
                raise BaselineError(f"{path}, line {line_number} is not UTF-8 text. {FORMAT_HINT}") from None
            is_known_utf8 = is_known_utf8 or not word.isascii()
            yield line_number, word, parts[1] if len(parts) == 2 else b""


def _parse_vector(numbers: bytes, dimension: int, location: str) -> Vector:
    """Parse `numbers` as a vector of `dimension` finite values, or of any length if `dimension` is 0."""
    try:
        with np.errstate(over="ignore"):
            vector = np.array(numbers.split(), dtype=np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not len(vector) or len(vector) != (dimension or len(vector)) or not np.isfinite(vector).all():
        raise BaselineError(f"{location} is not a word and {dimension or 'its'} numbers such as -0.25. {FORMAT_HINT}")
    return vector
