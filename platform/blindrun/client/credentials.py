"""The site's URL and its API token. They are stored and loaded as a pair, so a token reaches only its own site."""

import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from blindrun.core.urls import normalise_site_url
from blindrun_tasks.errors import InputError
from blindrun_tasks.formats.writers import write_atomically


class Credentials(NamedTuple):
    url: str
    token: str


def get_client_directory() -> Path:
    directory = Path(os.environ.get("BLINDRUN_CLIENT_HOME") or Path.home() / ".blindrun" / "client")
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def validate_token(text: str) -> str:
    """Return the token in `text` without surrounding whitespace."""
    if not re.fullmatch("[!-~]{1,200}", token := text.strip()):
        raise InputError("That is not a token. Copy one from the site's page /account/tokens/.")
    return token


def write_private_json(path: Path, value: object) -> None:
    """Write `value` to `path` atomically, in a file that has mode 600 from its creation."""
    with write_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(json.dumps(value))


def store_credentials(credentials: Credentials) -> None:
    write_private_json(get_client_directory() / "credentials.json", credentials._asdict())


def load_credentials() -> Credentials:
    """Return the credentials in the environment, or else the stored ones. An empty token means anonymous access."""
    url, token = os.environ.get("BLINDRUN_URL"), os.environ.get("BLINDRUN_TOKEN")
    if token and not url:
        raise InputError("Set BLINDRUN_URL beside BLINDRUN_TOKEN, so that the token goes only to its own site.")
    if url and token:
        return Credentials(normalise_site_url(url), validate_token(token))
    try:
        stored = Credentials(**json.loads((get_client_directory() / "credentials.json").read_bytes()))
    except FileNotFoundError, ValueError, TypeError:
        stored = None
    if url and (stored is None or stored.url != normalise_site_url(url)):
        return Credentials(normalise_site_url(url), "")
    if stored is None:
        raise InputError(
            "You are not logged in. Run `blindrun login URL` with the site's URL, or set BLINDRUN_URL for public data."
        )
    return stored
