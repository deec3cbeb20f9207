"""Caches, active inside `with reusing():`, for the work that folds, tracks, seeds and experiments share."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from blindrun_baselines.serialisation import FORMAT_VERSION
from blindrun_baselines.serialisation.archive import read_archive, write_archive

MAX_CACHED_BYTES = 3 << 30


@dataclass
class _Cache:
    directory: Path | None = None
    tables: dict[str, dict[str, Any]] = field(default_factory=dict)  # least recently used first


_active_cache: ContextVar[_Cache | None] = ContextVar("active_cache", default=None)


@contextmanager
def reusing(directory: Path | None = None) -> Iterator[None]:
    """Cache encoded texts in memory, and trained stages in `directory`. A nested block shares the outer one's cache."""
    token = _active_cache.set(_active_cache.get() or _Cache(directory))
    try:
        yield
    finally:
        _active_cache.reset(token)


def compute_fingerprint(*parts: object) -> str:
    """Return a cache key: a digest of the `repr` of `parts`."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


def cache_per_text[T](key: str, texts: Sequence[str], compute: Callable[[list[str]], Sequence[T]]) -> list[T]:
    """Return the result of `compute`, an array or a tensor, for each of `texts`.

    Each distinct text is computed once per `key`.
    """
    tables = (_active_cache.get() or _Cache()).tables
    table = tables[key] = tables.pop(key, {})
    if uncached_texts := [text for text in dict.fromkeys(texts) if text not in table]:
        table.update(zip(uncached_texts, compute(uncached_texts), strict=True))
        while len(tables) > 1 and sum(map(_count_bytes, tables.values())) > MAX_CACHED_BYTES:
            del tables[next(iter(tables))]
    return [table[text] for text in texts]


def _count_bytes(table: dict[str, Any]) -> int:
    return sum(array.nbytes for array in table.values())


def cache_stage[T](key: str, compute: Callable[[], T]) -> T:
    """Return the result of `compute`, cached under `key` if `reusing` has a directory.

    Other processes wait for the result.
    """
    directory = (_active_cache.get() or _Cache()).directory
    if directory is None:
        return compute()
    from filelock import FileLock

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{key}-format{FORMAT_VERSION}.zip"
    with FileLock(path.with_suffix(".lock")):
        with suppress(FileNotFoundError, BadZipFile, ValueError, KeyError, EOFError):  # missing or corrupt
            return read_archive(path)
        result = compute()
        write_archive(path, result)
    return result
