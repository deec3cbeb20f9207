"""Files as the raw body of a request or a response."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.http import HttpRequest

from blindrun.api.errors import ApiError
from blindrun.core.errors import ErrorCode, RuleViolationError
from blindrun.storage import blobs

_BINARY_CONTENT = {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
FILE_REQUEST_OPENAPI = {"requestBody": _BINARY_CONTENT}
FILE_RESPONSE_OPENAPI = {"responses": {200: _BINARY_CONTENT}}


def require_body_size(request: HttpRequest) -> int:
    """Return the Content-Length of `request`. Raise ApiError if it has none, or if the body is a form."""
    length = request.META.get("CONTENT_LENGTH") or ""
    if not length.isdecimal():
        raise ApiError(411, ErrorCode.LENGTH_REQUIRED, "Send the bytes with a Content-Length header.")
    if request.content_type == "multipart/form-data":
        raise ApiError(
            415,
            ErrorCode.UNSUPPORTED_MEDIA_TYPE,
            "Send the file itself as the body, not a form: with curl, use --data-binary.",
        )
    return int(length)


@contextmanager
def save_body_to_file(request: HttpRequest) -> Iterator[Path]:
    """Write the body to a temporary file, and yield its path. Call this after the permission check."""
    size = require_body_size(request)
    with blobs.create_scratch_directory() as directory:
        with (directory / "upload").open("wb") as file:
            shutil.copyfileobj(request, file, 1 << 20)
            if file.tell() != size:
                raise RuleViolationError(
                    "The upload is incomplete: the body is shorter than its Content-Length. Send it again."
                )
        yield directory / "upload"
