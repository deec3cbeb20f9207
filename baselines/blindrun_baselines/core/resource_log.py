"""A record of the resources that systems request, for the manifest of precomputed predictions."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_active_log: ContextVar[set[Path] | None] = ContextVar("resource_log", default=None)


@contextmanager
def record_resources() -> Iterator[set[Path]]:
    """Yield a set that collects the paths passed to `log_resource` inside the block."""
    paths: set[Path] = set()
    with _active_log.set(paths):
        yield paths


def log_resource(path: Path) -> None:
    if (paths := _active_log.get()) is not None:
        paths.add(path.resolve())
