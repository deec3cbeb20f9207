"""Selection of a Docker engine: the user's own if it is suitable, or else a private one."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from blindrun_runners.engine.docker_api import connect, get_engine_info, get_engine_url
from blindrun_runners.engine.isolation import get_isolation_mode
from blindrun_runners.errors import EngineError
from blindrun_runners.provision.daemon import run_private_engine


@contextmanager
def ensure_engine(home: Path, *, requires_isolation: bool, on_status: Callable[[str], None]) -> Iterator[str]:
    """Yield the URL of a suitable running engine, or else start a private engine for `home` and yield its URL."""
    if host := find_existing_engine(requires_isolation=requires_isolation):
        yield host
    else:
        with run_private_engine(home, on_status=on_status) as host:
            yield host


def find_existing_engine(*, requires_isolation: bool) -> str | None:
    """Return the URL of the user's engine, or None if it is unreachable or, with `requires_isolation`, not isolated."""
    try:
        with closing(connect()) as client:
            return (
                get_engine_url(client)
                if not requires_isolation or get_isolation_mode(get_engine_info(client))
                else None
            )
    except EngineError:
        return None
