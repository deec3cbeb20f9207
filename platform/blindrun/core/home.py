"""The site's data directory (`--home`), which holds its database, files and generated secrets."""

import os
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

DEFAULT_HOME = Path.home() / ".blindrun" / "site"


def create_home(home: Path) -> Path:
    """Create `home` and its private subdirectories, and return its absolute path."""
    home = home.expanduser().resolve()
    home.mkdir(parents=True, exist_ok=True)
    for name in ("secrets", "database", "files", "scratch", "unused", "broker", "cache", "mail", "logs"):
        (home / name).mkdir(mode=0o700, exist_ok=True)
    return home


def read_or_create_file(path: Path, generate_content: Callable[[], bytes]) -> bytes:
    """Return the content of `path`, which is first created from `generate_content()` if it is missing.

    Of concurrent processes, the first to create the hard link wins. A rename would let a later one overwrite the file.
    """
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as temporary_file, suppress(FileExistsError):
            temporary_file.write(generate_content())
            os.fsync(temporary_file.fileno())
            os.link(temporary_file.name, path)
    return path.read_bytes()


def get_or_create_secret(home: Path, name: str, *, entropy_bytes: int = 48) -> str:
    return read_or_create_file(home / "secrets" / name, lambda: secrets.token_urlsafe(entropy_bytes).encode()).decode()


def get_embedded_broker_url(home: Path) -> str:
    return f"filesystem://{home / 'broker'}"
