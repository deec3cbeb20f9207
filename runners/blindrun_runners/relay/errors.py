"""The errors of one relayed call."""

from typing import Any


class CallError(Exception):
    """A call that the run receives as an HTTP error with `status`, in the format of the OpenAI API."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status, self.code = status, code

    def as_json(self) -> dict[str, Any]:
        error_type = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": error_type, "code": self.code, "param": None}}


class UpstreamError(CallError):
    """A call that the server failed. A run can provoke this, so only a health check shows that the server is down.

    `is_charged` says whether the server may have generated tokens for it.
    """

    def __init__(self, message: str, *, server_status: int | None = None, is_charged: bool = True) -> None:
        super().__init__(429 if server_status == 429 else 502, "endpoint_error", message)
        self.server_status, self.is_charged = server_status, is_charged
