"""Helpers shared by the HTTP clients of the worker and the CLI."""

import httpx

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


def is_loopback(url: str) -> bool:
    """Return whether the host of `url` is a loopback address.

    A proxy cannot reach such a host, and requests to it stay on the machine.
    """
    return httpx.URL(url).host in LOOPBACK_HOSTS


def get_retry_after_s(response: httpx.Response) -> int:
    """Return the Retry-After header of `response` in seconds, or 0 if it is missing or a date."""
    header_value = response.headers.get("Retry-After", "")
    return int(header_value) if header_value.isdecimal() and len(header_value) < 10 else 0
