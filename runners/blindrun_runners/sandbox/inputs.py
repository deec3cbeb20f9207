"""Making input directories readable in a container, whose user ID has no permissions on the host."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from blindrun_runners.errors import EngineError
from blindrun_runners.job import Job
from blindrun_runners.sandbox import contract
from blindrun_runners.sandbox.resource_tracker import ResourceTracker


def prepare_inputs(job: Job, tracker: ResourceTracker) -> dict[str, Path]:
    """Return the directory to bind at each read-only target: the job's own if it is world-readable, else a copy."""
    writable = contract.MOUNT_TARGETS[job.convention].writable_copies
    sources = {target: path for target, path in contract.get_input_directories(job).items() if target not in writable}
    try:
        readable = {path: _ensure_readable(path.resolve(), tracker) for path in set(sources.values())}
        return {target: readable[path] for target, path in sources.items()}
    except OSError as error:
        raise EngineError(f"A run's input cannot be mounted: {error}. Check the directory and the disk.") from error


def _ensure_readable(directory: Path, tracker: ResourceTracker) -> Path:
    """Return `directory` if all of it is world-readable, or else a temporary copy that is."""
    if not any(_iter_unreadable_paths(directory)):
        return directory
    # The engine can traverse the parent, but other users cannot list it to learn the copy's name.
    parent = Path(tempfile.gettempdir()).resolve() / tracker.generate_name("input")
    parent.mkdir(mode=0o700)
    copy = shutil.copytree(directory, parent / secrets.token_hex(16), symlinks=True)
    for path in _iter_unreadable_paths(copy):
        path.chmod(0o755 if path.is_dir() else 0o644)
    parent.chmod(0o711)
    return copy


def _iter_unreadable_paths(directory: Path) -> Iterator[Path]:
    required_mode = stat.S_IROTH | stat.S_IXOTH
    if directory.stat().st_mode & required_mode != required_mode:
        yield directory
    with os.scandir(directory) as children:
        for child in children:
            if child.is_dir(follow_symlinks=False):
                yield from _iter_unreadable_paths(Path(child))
            elif child.is_file(follow_symlinks=False) and not child.stat().st_mode & stat.S_IROTH:
                yield Path(child)
