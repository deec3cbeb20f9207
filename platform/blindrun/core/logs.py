"""Logging for the site and the worker: text or JSON lines on standard error, with secrets redacted."""

import logging
import logging.config
import os
import re
import traceback
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from blindrun_runners.errors import RunnerError

SECRET_PATTERN = re.compile(
    r"(\bbr[a-z]?_(?=[\w-]{20})|/invitations/|/confirm-email/|/password/reset/key/|\bBearer |\bBasic )[^\s\"']+"
    r"|(://[^\s:/@]*:)[^\s/]+(?=@)"
    r"|(/[^\s?/]*\?)[^\s\"']+"
)
# The message of any other exception may quote its input, such as a hidden item or a database row.
LOGGABLE_ERRORS = (OSError, RunnerError, MemoryError, ImportError)
EXTRA_FIELDS = ("method", "route", "status", "duration_ms", "user", "worker", "run", "attempt")


def redact_secrets(text: str) -> str:
    return SECRET_PATTERN.sub(lambda match: f"{match[1] or match[2] or match[3]}[secret]", text)


def _format_traceback(error: BaseException) -> str:
    """Return the traceback of `error` and its causes, with messages only for infrastructure errors."""
    chain: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in chain:
        chain.insert(0, cause)
        cause = cause.__cause__ or cause.__context__
    lines = []
    for cause in chain:
        type_name = type(cause).__name__
        is_loggable = isinstance(cause, LOGGABLE_ERRORS) or type_name == "OperationalError"
        lines += [
            *traceback.format_tb(cause.__traceback__),
            f"{type_name}: {cause}\n" if is_loggable else f"{type_name}\n",
        ]
    return "".join(lines)


class PlainLogFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def format(self, record: logging.LogRecord) -> str:
        return redact_secrets(super().format(record))


class JsonLogFormatter(JsonFormatter):
    def __init__(self) -> None:
        super().__init__(timestamp="time")

    def format(self, record: logging.LogRecord) -> str:
        """Format a copy of `record` with only the known fields: Django's and Celery's records carry requests and
        arguments.
        """
        fields = {name: getattr(record, name) for name in EXTRA_FIELDS if hasattr(record, name)}
        if record.exc_info and record.exc_info[1]:
            fields["error"] = redact_secrets(_format_traceback(record.exc_info[1]))
        metadata = {"created": record.created, "level": record.levelname, "logger": record.name}
        return super().format(logging.makeLogRecord({"msg": redact_secrets(record.getMessage()), **metadata, **fields}))


LOG_FORMATTERS = {"plain": PlainLogFormatter, "json": JsonLogFormatter}


def build_logging_config(log_format: str) -> dict[str, Any]:
    if log_format not in LOG_FORMATTERS:
        raise RunnerError(f"BLINDRUN_LOG_FORMAT must be plain or json; got {log_format!r}.")
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"lines": {"()": LOG_FORMATTERS[log_format]}},
        "handlers": {"console": {"class": "logging.StreamHandler", "formatter": "lines"}},
        "root": {"handlers": ["console"], "level": "WARNING"},
        "loggers": {
            "django": {"handlers": [], "level": "ERROR"},
            "blindrun": {"level": "INFO" if log_format == "json" else "WARNING"},
        },
    }


def configure_logging() -> None:
    """Configure logging in a worker. The site's LOGGING setting does the same."""
    logging.config.dictConfig(
        build_logging_config(os.environ.get("BLINDRUN_LOG_FORMAT", "").strip().lower() or "plain")
    )
    logging.captureWarnings(True)
    logging.getLogger("blindrun_runners").setLevel(logging.INFO)
