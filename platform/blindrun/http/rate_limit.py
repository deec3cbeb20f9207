"""Rate limit middleware: requests per minute for each account, and for each IP address of anonymous users."""

from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network

from django.conf import settings
from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from blindrun.core.errors import ErrorCode
from blindrun.http.authentication import get_token_owner
from blindrun.http.middleware import Handler, build_error_response
from blindrun.http.request_counts import RequestCounts

# Rejecting these would fail a run or an upload. Without valid credentials, each costs no more than a 429 would.
_EXEMPT_ROUTES = ("api/worker/", "registry/token", "v2/")
_EXEMPT_NAMES = ("image_bytes", "model_bytes")


class RateLimitMiddleware(MiddlewareMixin):
    def __init__(self, get_response: Handler) -> None:
        super().__init__(get_response)
        self._counts = RequestCounts()  # gunicorn loads the site before it forks

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        match, max_count = request.resolver_match, settings.MAX_REQUESTS_PER_MINUTE
        if max_count <= 0 or not match or match.route.startswith(_EXEMPT_ROUTES) or match.url_name in _EXEMPT_NAMES:
            return None
        try:
            token_owner = get_token_owner(request) if match.namespace == "api" else None
            user_id = (token_owner or request.user).pk
        except OperationalError:
            return None  # the view raises the same error, which becomes a 503 response
        if not (
            retry_after_s := self._counts.record_request(
                f"account {user_id}" if user_id else _get_client_address(request), max_count
            )
        ):
            return None
        subject, hint = ("Your account", "") if user_id else ("Your IP address", ", or sign in")
        message = (
            f"{subject} has made more than {max_count:,} requests in a minute. Try again in {retry_after_s} s{hint}."
        )
        response = build_error_response(request, 429, ErrorCode.RATE_LIMITED, "Too many requests", message)
        response["Retry-After"] = retry_after_s
        return response


def _get_client_address(request: HttpRequest) -> str:
    """Return the client's IPv4 address, or its IPv6 /64 subnet, since one host can own all of that.

    With HTTPS there is exactly one proxy, so only the last entry of X-Forwarded-For can be trusted.
    """
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.HTTPS else ""
    address: str = forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", "")
    with suppress(ValueError):
        return str(IPv6Address(address).ipv4_mapped or IPv6Network((address, 64), strict=False))
    return address
