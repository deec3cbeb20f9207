"""Writing text and JSON Lines files, and replacing files atomically."""

import json
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

# Python's splitlines() breaks at these too, and many submissions read JSON Lines with it.
_LINE_BREAKS = ("\x85", "\u2028", "\u2029")
_CHUNK_LINE_COUNT = 256


@contextmanager
def write_atomically(path: Path, *, work_directory: Path | None = None) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which is renamed to `path` if the block succeeds.

    The temporary path is in the private `work_directory`, which is deleted before and after the block. By default that
    is a new sibling of `path`. A caller that holds a lock passes a fixed one, to remove what a killed process left.
    """
    work_directory = work_directory or path.with_name(f".blindrun-{uuid.uuid4().hex}")
    shutil.rmtree(work_directory, ignore_errors=True)
    work_directory.mkdir(mode=0o700, parents=True)
    try:
        yield (temporary_path := work_directory / path.name)
        temporary_path.replace(path)
    finally:
        shutil.rmtree(work_directory)


def write_json_lines(path: Path, records: Iterable[Mapping[str, object]]) -> None:
    """Write `records` to `path` as JSON Lines."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    write_encoded_lines(path, (encode(record) + "\n" for record in records))


def write_encoded_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines`, which are JSON texts with their line ends, to `path`."""
    write_text(path, (_escape_line_breaks("".join(chunk)) for chunk in batched(lines, _CHUNK_LINE_COUNT, strict=False)))


def _escape_line_breaks(line: str) -> str:
    for character in _LINE_BREAKS:
        if character in line:
            line = line.replace(character, f"\\u{ord(character):04x}")
    return line


def write_text(path: Path, chunks: Iterable[str]) -> None:
    """Write the concatenated `chunks` to `path` as UTF-8, creating its directory if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # A lone surrogate, as in truncated tweets, cannot be encoded, and would crash most tokenisers if escaped.
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        file.writelines(chunks)
