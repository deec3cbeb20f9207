"""Permanent links, which anyone can follow without an account, and verified downloads."""

import os
import re
from contextlib import suppress
from pathlib import Path

from blindrun.client.api_client import ApiClient, SiteError
from blindrun.client.credentials import Credentials, load_credentials
from blindrun.core.digests import compute_sha256
from blindrun.core.urls import normalise_site_url
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_atomically


def resolve_link(link: str, collection: str) -> tuple[ApiClient, str]:
    """Return a client for the site of `link`, and its API path. `collection` is "results" or "systems".

    A key alone refers to the site that the user is logged in to. The stored token is sent only to its own site.
    """
    match = re.fullmatch(rf"(?:(https?://.+)/{collection}/)?([0-9a-f]{{16}})/?(?:[?#].*)?", link.strip())
    if match is None:
        raise InputError(f"Expected a link such as https://SITE/{collection}/KEY/, or its key; got {link[:200]!r}.")
    path = f"{collection}/{match[2]}"
    if not match[1]:
        return ApiClient(), path
    credentials = Credentials(normalise_site_url(match[1]), "")
    with suppress(InputError):
        if (stored := load_credentials()).url == credentials.url:
            credentials = stored
    return ApiClient(credentials), path


def download_new_file(client: ApiClient, path: str, destination: Path, *, sha256: str = "") -> None:
    """Download the API `path` atomically to `destination`, which must not exist. Check `sha256` if it is given."""
    if os.path.lexists(destination) or not destination.parent.is_dir():
        raise InputError(f"Cannot write {destination}. --output must be a new file in an existing directory.")
    with write_atomically(destination) as temporary_path:
        client.download_file(path, temporary_path)
        if sha256 and (actual := compute_sha256(temporary_path)) != sha256:
            raise SiteError(f"The download of {destination.name} has the SHA-256 {actual}; expected {sha256}.")
