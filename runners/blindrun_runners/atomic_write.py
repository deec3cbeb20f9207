"""Atomic writes: a copy of the function in `blindrun_tasks.formats.writers`, which runners may not import."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
