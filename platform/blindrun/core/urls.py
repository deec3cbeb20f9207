"""Normalisation of a site's or a registry's URL."""

import httpx

from blindrun_runners.transport.http import LOOPBACK_HOSTS
from blindrun_tasks.errors import InputError


def normalise_site_url(text: str) -> str:
    """Return the origin of the URL in `text`. The default scheme is https, except on loopback."""
    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"{text!r} is not a site's URL. Expected a URL such as https://tasks.example.org.")
    scheme = "http" if "://" not in text and url.host in LOOPBACK_HOSTS else url.scheme
    return str(httpx.URL(scheme=scheme, host=url.host, port=url.port))
