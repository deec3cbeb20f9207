"""Diagnostic checks that the site and the worker share. It imports no Django."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import httpx

from blindrun.core.logs import redact_secrets
from blindrun_runners.errors import RunnerError
from blindrun_runners.transport.broker import FILESYSTEM_SCHEME, create_celery_app
from blindrun_runners.transport.http import is_loopback

GIGABYTE = 1 << 30


class CheckWarning(RunnerError):
    """A problem that should be fixed, but does not yet prevent operation."""


@dataclass(frozen=True)
class CheckResult:
    check: str
    verdict: Literal["ok", "warning", "failed"]
    detail: str = ""


def run_check(check: str, probe: Callable[[], str | None]) -> CheckResult:
    """Run `probe`, and return its description or its redacted error as the result of the check named `check`."""
    try:
        return CheckResult(check, "ok", probe() or "")
    except Exception as error:
        return CheckResult(
            check, "warning" if isinstance(error, CheckWarning) else "failed", redact_secrets(str(error))
        )


def fetch_status_code(url: str, setting: str, **headers: str) -> int:
    """Return the HTTP status of a GET request to `url`. A connection error's hint names `setting`."""
    try:
        return httpx.get(url, headers=headers, timeout=10, trust_env=not is_loopback(url)).status_code
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        hint = f"Check that it runs, its proxy and certificate, and {setting}."
        raise RunnerError(f"{url} cannot be reached ({error}). {hint}") from error


def probe_broker(url: str) -> None:
    if url.startswith(FILESYSTEM_SCHEME):
        if not Path(url.removeprefix(FILESYSTEM_SCHEME)).is_dir():
            raise RunnerError(
                "The broker's directory is not on this machine. Set BLINDRUN_BROKER_URL to a Redis server."
            )
        return
    try:
        with create_celery_app(url).connection_for_read() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:
        raise RunnerError(
            f"The broker cannot be used ({error}). Check its server, the firewall and BLINDRUN_BROKER_URL."
        ) from error


def probe_disk(directory: Path) -> str:
    """Return a description of the free space in `directory`. Warn below 20 GB, and fail below 1 GB."""
    free_bytes = shutil.disk_usage(directory).free
    description = f"{free_bytes / GIGABYTE:,.1f} GB free under {directory}"
    if free_bytes < 20 * GIGABYTE:
        raise (RunnerError if free_bytes < GIGABYTE else CheckWarning)(
            f"Only {description}, and images are large. Free or add space."
        )
    return description
