"""The SHA-256 of a file, which identifies it on the site and in the client."""

import hashlib
from pathlib import Path


def compute_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
