"""Content digests, lock files, and atomic writes that leave no partial output if the process is killed."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from blindrun_baselines.reuse import compute_fingerprint
from blindrun_tasks.formats.writers import write_atomically


class DigestCache(dict[Path, str]):
    """A cache of digests by path: of a file's content, or of the names and contents in a directory."""

    def __missing__(self, path: Path) -> str:
        if path.is_dir():
            children = sorted(child for child in path.glob("[!.]*") if child.name != "__pycache__")
            self[path] = compute_fingerprint([(child.name, self[child]) for child in children])
        else:
            with path.open("rb") as file:
                self[path] = hashlib.file_digest(file, "sha256").hexdigest()[:24]
        return self[path]


def get_lock_path(path: Path) -> Path:
    return path.parent / ".locks" / path.name


@contextmanager
def write_directory_atomically(directory: Path) -> Iterator[Path]:
    """Yield an empty directory, which becomes `directory` if the block succeeds. The caller must hold its lock."""
    with write_atomically(
        directory, work_directory=directory.with_name(f".{directory.name}.part")
    ) as temporary_directory:
        temporary_directory.mkdir()
        yield temporary_directory
        if directory.exists():  # A rename cannot replace a directory that has contents.
            directory.rename(f"{temporary_directory}.old")


def write_text_atomically(path: Path, text: str) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
