"""Conversion of every API failure into a JSON response with a machine-readable `code` and a `detail` message."""

from django.conf import settings
from django.core import exceptions
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, errors

from blindrun.core.errors import (
    BusyError,
    ErrorCode,
    NotFoundError,
    RuleViolationError,
    StaleAttemptError,
    WithdrawnError,
)
from blindrun.core.schemas.errors import ErrorOut
from blindrun.http.middleware import Handler
from blindrun_tasks.errors import InputError

_CODES_BY_STATUS = {
    403: ErrorCode.PERMISSION_DENIED,
    404: ErrorCode.UNKNOWN_OPERATION,
    405: ErrorCode.UNKNOWN_OPERATION,
    503: ErrorCode.SERVICE_UNAVAILABLE,
}
_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}


class ApiError(Exception):
    """An error that only the API has, with its HTTP `status`, its `code`, and the message `detail`."""

    def __init__(self, status: int, code: ErrorCode, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


def register_exception_handlers(api: NinjaAPI) -> None:
    """Make `api` return an `ErrorOut` for each exception that a caller can cause."""
    for error_type in (
        *(ApiError, InputError, NotFoundError, StaleAttemptError),
        *(Http404, exceptions.PermissionDenied, exceptions.ValidationError),
        *(errors.AuthenticationError, errors.HttpError, errors.ValidationError),
    ):
        api.add_exception_handler(error_type, lambda _, error: _create_response(*_describe_error(error)))


def convert_errors_to_json(get_response: Handler) -> Handler:
    """Middleware for the API errors that no operation handles: an unknown path or method, an outage, a crash."""

    def handle_request(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        status = response.status_code
        if status < 400 or not request.path.startswith("/api/") or "json" in response.get("Content-Type", ""):
            return response
        if status >= 500:
            default_code, hint = ErrorCode.SERVER_ERROR, "try again, or tell the site's admin"
        else:
            default_code, hint = ErrorCode.MALFORMED_REQUEST, "see /api/openapi.json"
        code = _CODES_BY_STATUS.get(status, default_code)
        response.content = _create_response(status, code, f"{response.reason_phrase}: {hint}.").content
        response["Content-Type"], response["Content-Length"] = "application/json", len(response.content)
        return response

    return handle_request


def _create_response(status: int, code: ErrorCode, detail: str) -> JsonResponse:
    body = ErrorOut.model_construct(detail=detail, code=code)  # validation rejects a lone surrogate in `detail`
    return JsonResponse(dict(body), status=status, headers=_HEADERS_BY_STATUS.get(status))


def _describe_error(error: object) -> tuple[int, ErrorCode, str]:
    """Return the HTTP status, the code and the message of `error`."""
    match error:
        case ApiError():
            return error.status, error.code, str(error)
        case BusyError():
            return 429, error.code, str(error)
        case WithdrawnError():
            return 410, error.code, str(error)
        case RuleViolationError():
            return 400, error.code, str(error)
        case errors.AuthenticationError():
            detail = f"Send a token from {settings.SITE_URL}/account/tokens/ as “Authorization: Bearer TOKEN”"
            return 401, ErrorCode.AUTHENTICATION_REQUIRED, f"{detail}, or sign in."
        case exceptions.PermissionDenied():
            detail = "Your account is not allowed to do this. Use another account, or ask the site's admin."
            return 403, ErrorCode.PERMISSION_DENIED, detail
        case Http404() | NotFoundError():
            detail = "Not found, or not visible to your account. Check the name or id, and which account you are using."
            return 404, ErrorCode.NOT_FOUND, detail
        case StaleAttemptError():
            detail = "This attempt has ended: the run was cancelled or assigned to another attempt."
            return 409, ErrorCode.STALE_ATTEMPT, detail
        case errors.HttpError():  # Ninja raises it for a body that it cannot parse.
            return (
                error.status_code,
                ErrorCode.MALFORMED_REQUEST,
                "The body cannot be read: send a JSON object, in UTF-8.",
            )
        case errors.ValidationError():
            return (
                422,
                ErrorCode.INVALID_FIELD,
                f"Invalid value for `{error.errors[0]['loc'][-1]}`: {error.errors[0]['msg']}.",
            )
        case exceptions.ValidationError():
            field, field_errors = next(iter(error.update_error_dict({}).items()))
            prefix = "" if field == exceptions.NON_FIELD_ERRORS else f"Invalid value for `{field}`: "
            return 422, ErrorCode.INVALID_FIELD, prefix + field_errors[0].messages[0]
    return 400, ErrorCode.INVALID_INPUT, str(error)
