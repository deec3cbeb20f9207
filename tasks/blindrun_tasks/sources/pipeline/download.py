"""Download of openly published corpora at a pinned commit, with checksum verification."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx

from blindrun_tasks.core.messages import OptionRef
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_atomically
from blindrun_tasks.sources.base.importer import Release

MAX_FILE_BYTES = 64 << 20


def download_release(release: Release, directory: Path, base_url: str | None = None) -> int:
    """Download the files of `release` that `directory` lacks, and return their number. No file is overwritten.

    `base_url` selects a mirror.
    """
    if directory.suffix.lower() == ".zip" or directory.is_file():
        raise InputError(t"{OptionRef('download')} writes into a directory, and {directory} is not one.")
    missing = [name for name in release.checksums if not (directory / name).exists()]
    for name, checksum in release.checksums.items():
        if name not in missing and hashlib.sha256((directory / name).read_bytes()).hexdigest() != checksum:
            raise InputError(
                t"{directory / name} differs from the published file. Move it, or omit {OptionRef('download')}."
            )
    with httpx.Client(follow_redirects=True, timeout=30) as client, ThreadPoolExecutor(4) as pool:
        list(
            pool.map(
                partial(_download_file, client, release, (base_url or release.base_url).rstrip("/"), directory), missing
            )
        )
    return len(missing)


def _download_file(client: httpx.Client, release: Release, base_url: str, directory: Path, name: str) -> None:
    url, content = f"{base_url}/{name}", bytearray()
    try:
        with client.stream("GET", url) as response:
            if not response.is_success:
                raise InputError(
                    t"{url} returned {response.status_code}. Try again later, or set a mirror with {OptionRef('url')}."
                )
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_FILE_BYTES:
                    break
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise InputError(
            t"Could not fetch {url}: {error}. Run this again to resume, or set a mirror with {OptionRef('url')}."
        ) from None
    if hashlib.sha256(content).hexdigest() != release.checksums[name]:
        raise InputError(f"{url} does not have the published file's checksum, so it was discarded.")
    with write_atomically(directory / name) as temporary_path:
        temporary_path.write_bytes(content)
