"""Checks for settings that are unsafe on a site that untrusted users can reach."""

import ipaddress
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote, urlsplit

from django.conf import settings
from django.core import checks
from django.core.checks.security.base import check_secret_key

from blindrun_runners.errors import RunnerError

MIN_PASSWORD_LENGTH = 16


def find_unsafe_settings() -> Iterator[str]:
    """Yield a message for each unsafe setting, with its name and a hint. No message quotes a secret."""
    if settings.DEBUG:
        yield "BLINDRUN_DEBUG shows settings and hidden data on error pages. Unset it."
    for name in ("SITE_URL", "REGISTRY_URL", "OIDC_URL"):
        if getattr(settings, name) and not getattr(settings, name).startswith("https://"):
            yield f"BLINDRUN_{name} sends passwords and tokens unencrypted. Use an https:// URL."
    if check_secret_key(None):
        yield "BLINDRUN_SECRET_KEY can be guessed. Unset it to have one generated, or set 50 random characters."
    if 0 < len(settings.METRICS_TOKEN) < MIN_PASSWORD_LENGTH:
        yield f"BLINDRUN_METRICS_TOKEN can be guessed. Set at least {MIN_PASSWORD_LENGTH} random characters."
    yield from _find_unsafe_mail_settings()
    yield from _find_unsafe_service_settings()
    for directory_name in ("secrets", "database", "files", "scratch"):
        if (directory := settings.HOME / directory_name).stat().st_mode & 0o007:
            yield f"BLINDRUN_HOME is accessible to this machine's other users. Run: chmod 700 {directory}"


def _find_unsafe_mail_settings() -> Iterator[str]:
    hint = "Set a mail server, as in smtp+tls://user:password@host:587."
    mailer: dict[str, Any] = settings.MAILERS["default"]
    backend, options = mailer["BACKEND"], mailer.get("OPTIONS", {})
    if not settings.HAS_EMAIL_URL:
        yield f"BLINDRUN_EMAIL_URL is not set, so anyone could sign up with another person's address. {hint}"
    elif backend.endswith(".ConsoleBackend"):
        yield f"BLINDRUN_EMAIL_URL writes invitations and password resets into the log. {hint}"
    elif ".smtp." in backend and not (options["use_tls"] or options["use_ssl"] or _is_private_host(options["host"])):
        yield f"BLINDRUN_EMAIL_URL sends password resets unencrypted. {hint}"


def _find_unsafe_service_settings() -> Iterator[str]:
    hint = f"Set a password of at least {MIN_PASSWORD_LENGTH} random characters."
    database: dict[str, Any] = settings.DATABASES["default"]
    if 0 < len(database.get("PASSWORD") or "") < MIN_PASSWORD_LENGTH:
        yield f"BLINDRUN_DATABASE_URL has a password that can be guessed. {hint}"
    broker = urlsplit(settings.BROKER_URL)
    if broker.hostname and len(unquote(broker.password or "")) < MIN_PASSWORD_LENGTH:
        yield f"BLINDRUN_BROKER_URL names a broker that others could use. {hint}"
    endpoint = urlsplit(settings.S3_ENDPOINT_URL)
    if endpoint.scheme == "http" and not _is_private_host(endpoint.hostname or ""):
        yield "BLINDRUN_S3_ENDPOINT_URL sends hidden data unencrypted. Use an https:// URL."


def _is_private_host(host: str) -> bool:
    """Return whether `host` is a private IP address or a name without a dot, such as a Compose service's."""
    try:
        return ipaddress.ip_address(host).is_private
    except ValueError:
        return "." not in host


def require_safe_production_settings() -> None:
    if settings.PRODUCTION and (problems := list(find_unsafe_settings())):
        raise RunnerError(
            "In production the site does not start with an unsafe setting.\n"
            + "".join(f"- {problem}\n" for problem in problems)
            + "Only for a test site that no untrusted user can reach, set BLINDRUN_PRODUCTION=false."
        )


def check_deployment_settings(**_: Any) -> list[checks.CheckMessage]:
    return [checks.Error(problem, id="blindrun.E001") for problem in find_unsafe_settings()]
