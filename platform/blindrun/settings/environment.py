"""Parsing of BLINDRUN_* environment variables, with errors that name the variable."""

import os
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import Any

import environ
from django.core.exceptions import ImproperlyConfigured

SMTP_TIMEOUT_S = 10
BOOLEAN_VALUES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class Environment(environ.Env):
    """A reader that treats an empty variable as unset, as a blank value in an environment file intends."""

    EMAIL_SCHEMES = environ.Env.EMAIL_SCHEMES | {
        "consolemail": "blindrun.server.mail_backends.ConsoleBackend",
        "filemail": "blindrun.server.mail_backends.FileBackend",
    }

    def __init__(self) -> None:
        super().__init__()
        self.ENVIRON = {name: value.strip() for name, value in os.environ.items() if value.strip()}
        self.prefix = "BLINDRUN_"

    def get_value(self, var: str, *arguments: Any, **options: Any) -> Any:
        try:
            value = super().get_value(var, *arguments, **options)
            if options.get("cast") is float:  # django-environ would silently drop the unit of "5m"
                float(self.ENVIRON.get(f"{self.prefix}{var}", 0))
            return value
        except ValueError:
            name = f"{self.prefix}{var}"
            raise ImproperlyConfigured(f"{name} must be a number; got {self.ENVIRON.get(name)!r}") from None

    def parse_boolean(self, name: str, default: bool) -> bool:
        """Return the boolean in variable `name`.

        Unlike `Env.bool`, reject a misspelt value instead of returning False.
        """
        value = self.str(name, str(default)).lower()
        if value not in BOOLEAN_VALUES:
            raise ImproperlyConfigured(f"{self.prefix}{name} must be true or false; got {value!r}")
        return BOOLEAN_VALUES[value]

    def parse_database(self, name: str) -> dict[str, Any]:
        """Return the DATABASES entry for the PostgreSQL URL in variable `name`."""
        schemes = [scheme for scheme, engine in self.DB_SCHEMES.items() if engine == "django.db.backends.postgresql"]
        with self._validate_url(name, schemes, example="postgres://user:password@host/name"):
            return dict(self.db(name))

    def parse_mailer(self, name: str) -> dict[str, Any]:
        """Return the MAILERS entry for the URL in variable `name`. A backend rejects options that it does not know."""
        with self._validate_url(name, self.EMAIL_SCHEMES, example="smtp+tls://user:password@host:587"):
            parsed = self.email(name)
            backend, options = parsed["EMAIL_BACKEND"], {}
            if backend == self.EMAIL_SCHEMES["filemail"]:
                options = {"file_path": parsed["EMAIL_FILE_PATH"]}
            elif backend == self.EMAIL_SCHEMES["smtp"]:
                use_tls, use_ssl = bool(parsed.get("EMAIL_USE_TLS")), bool(parsed.get("EMAIL_USE_SSL"))
                if not parsed["EMAIL_HOST"] or (use_tls and use_ssl):
                    raise ValueError("An SMTP URL needs a host and at most one TLS mode.")
                options = {
                    "host": parsed["EMAIL_HOST"],
                    "port": parsed["EMAIL_PORT"] or (465 if use_ssl else 25),
                    "username": parsed["EMAIL_HOST_USER"],
                    "password": parsed["EMAIL_HOST_PASSWORD"],
                    "use_tls": use_tls,
                    "use_ssl": use_ssl,
                    "timeout": SMTP_TIMEOUT_S,
                }
            return {"BACKEND": backend, "OPTIONS": options}

    @contextmanager
    def _validate_url(self, name: str, schemes: Container[str], *, example: str) -> Iterator[None]:
        """Require the URL in variable `name` to have one of `schemes`, and replace a ValueError in the block.

        django-environ's errors name no variable, and can quote the password.
        """
        message = f"{self.prefix}{name} must be like {example}, or unset. In a password, write / as %2F and # as %23"
        if self.str(name).partition("://")[0] not in schemes:
            raise ImproperlyConfigured(message)
        try:
            yield
        except ValueError:
            raise ImproperlyConfigured(message) from None
