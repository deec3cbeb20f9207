"""Replacement of the output directory or zip file, only if it is empty or an unmodified output of `prepare`."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from blindrun_tasks.bundle import open_bundle, pack_bundle
from blindrun_tasks.errors import InputError
from blindrun_tasks.spec.bundle_layout import FINGERPRINT_FILE

_OS_METADATA_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")


@contextmanager
def replace_output(output: Path, input_paths: Sequence[Path]) -> Iterator[Path]:
    """Yield an empty directory, which becomes the bundle `output` (a directory or a .zip) if the block succeeds.

    Raise InputError if `output` contains any of `input_paths`, or files that `prepare` did not write.
    """
    output = output.resolve()
    if any(Path(source).resolve().is_relative_to(output) for source in input_paths):
        raise InputError(f"{output} contains the input data. Choose another output path for the bundle.")
    _require_replaceable(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".blindrun-", dir=output.parent) as temporary_directory:
        directory = Path(temporary_directory, "new")
        directory.mkdir()
        yield directory
        (directory / FINGERPRINT_FILE).write_text(_compute_fingerprint(directory))
        if output.suffix.lower() == ".zip" and not output.is_dir():
            pack_bundle(directory, output)
        elif output.is_dir():
            _swap_contents(output, directory, Path(temporary_directory, "old"))
        else:
            directory.rename(output)


def _swap_contents(output: Path, new: Path, old: Path) -> None:
    """Move the contents of `output` to `old` and those of `new` to `output`, and roll back on failure.

    `output` itself stays, since it may be a shell's working directory or have custom permissions.
    """
    old.mkdir()
    moves = [(path, old / path.name) for path in output.iterdir()]
    moves += [(path, output / path.name) for path in new.iterdir()]
    completed_moves = []
    try:
        for source, target in moves:
            source.rename(target)
            completed_moves.append((source, target))
    except BaseException:
        for source, target in reversed(completed_moves):
            target.rename(source)
        raise


def _require_replaceable(output: Path) -> None:
    if not output.exists() or (output.is_dir() and all(path.name in _OS_METADATA_FILES for path in output.iterdir())):
        return
    hint = "Choose another path with -o, or remove it yourself."
    try:
        with open_bundle(output) as bundle:
            fingerprint_path = bundle.root / FINGERPRINT_FILE
            is_bundle_root = bundle.root == output if output.is_dir() else output.suffix.lower() == ".zip"
            is_unmodified = (
                is_bundle_root
                and fingerprint_path.is_file()
                and fingerprint_path.read_bytes() == _compute_fingerprint(bundle.root).encode()
            )
    except InputError:
        raise InputError(f"{output} exists and is not a bundle, so it was not replaced. {hint}") from None
    if not is_unmodified:
        raise InputError(f"{output} has files or edits that `prepare` did not write, so it was not replaced. {hint}")


def _compute_fingerprint(directory: Path) -> str:
    """Return a SHA-256 digest of the names and contents of the files in `directory`."""
    digest = hashlib.sha256()
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.name not in (*_OS_METADATA_FILES, FINGERPRINT_FILE):
            with path.open("rb") as file:
                digest.update(bytes(path.relative_to(directory)) + b"\0" + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest() + "\n"
