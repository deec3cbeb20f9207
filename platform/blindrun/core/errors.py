"""The site's exception classes, and the error codes that the API reports."""

import errno
from enum import StrEnum, auto

from blindrun_tasks.errors import InputError

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT)


def is_storage_outage(error: BaseException) -> bool:
    """Return whether `error` comes from a full disk or an unreachable bucket, so that the work can succeed later."""
    return isinstance(error, ConnectionError) or (isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS)


class ErrorCode(StrEnum):
    """The `code` of an API error. Programs match on these values, which docs/api.md lists and which never change."""

    RULE_VIOLATION = auto()
    INVALID_INPUT = auto()
    MALFORMED_REQUEST = auto()
    CONFIRMATION_REQUIRED = auto()
    PUSH_CONFLICT = auto()
    DISCLOSURE_NOT_ALLOWED = auto()
    TEAM_REQUIRED = auto()
    SLUG_TAKEN = auto()
    REGISTRY_UNAVAILABLE = auto()
    STORAGE_LIMIT_REACHED = auto()
    AUTHENTICATION_REQUIRED = auto()
    INVALID_TOKEN = auto()
    PERMISSION_DENIED = auto()
    CSRF_FAILED = auto()
    NOT_FOUND = auto()
    PHASE_NOT_FOUND = auto()
    TEAM_NOT_FOUND = auto()
    UNKNOWN_OPERATION = auto()
    STALE_ATTEMPT = auto()
    WITHDRAWN = auto()
    LENGTH_REQUIRED = auto()
    BODY_TOO_LARGE = auto()
    UNSUPPORTED_MEDIA_TYPE = auto()
    INVALID_FIELD = auto()
    RATE_LIMITED = auto()
    BUSY = auto()
    SERVER_ERROR = auto()
    SERVICE_UNAVAILABLE = auto()


class RuleViolationError(InputError):
    """A request violates a rule of the site or the task. The message is shown to the user who made it."""

    code = ErrorCode.RULE_VIOLATION


class BusyError(RuleViolationError):
    """An earlier request of the same caller is still in progress. The request can be repeated unchanged."""

    code = ErrorCode.BUSY


class SlugTakenError(RuleViolationError):
    """Another task already has the requested slug."""

    code = ErrorCode.SLUG_TAKEN


class PushConflictError(RuleViolationError):
    """A pushed bundle changes a value that was also changed on the site."""

    code = ErrorCode.PUSH_CONFLICT


class DisclosureNotAllowedError(RuleViolationError):
    """A pushed bundle would disclose more to teams, and the request does not allow that."""

    code = ErrorCode.DISCLOSURE_NOT_ALLOWED


class RegistryUnavailableError(RuleViolationError):
    """The site cannot read from an image registry. Submitting the image as an archive can still succeed."""

    code = ErrorCode.REGISTRY_UNAVAILABLE


class WithdrawnError(RuleViolationError):
    """The results or the system behind a permanent link are withdrawn."""

    code = ErrorCode.WITHDRAWN


class StaleAttemptError(Exception):
    """A worker sent a request for an attempt whose lease it does not hold."""


class NotFoundError(Exception):
    """The requested object does not exist, or the user may not know that it exists. Pages and the API return 404."""
