"""The request body size limit, and the error response that all middleware uses."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from blindrun.core.errors import ErrorCode
from blindrun.http.upload_policy import get_upload_policy

Handler = Callable[[HttpRequest], HttpResponse]


def build_error_response(
    request: HttpRequest, status: int, code: ErrorCode, heading: str, message: str
) -> HttpResponse:
    """Return an error response: JSON with `code` for the API and the registry, otherwise a page with `heading`."""
    if _is_api_request(request):
        return JsonResponse({"detail": message, "code": code}, status=status)
    return render(request, "error.html", {"heading": heading, "message": message}, status=status)


def _is_api_request(request: HttpRequest) -> bool:
    return request.path.startswith(("/api/", "/v2/"))


def get_local_url(request: HttpRequest, url: str) -> str:
    """Return `url` if it is on this site, and otherwise that of the home page."""
    is_local = url_has_allowed_host_and_scheme(url, {request.get_host()}, require_https=request.is_secure())
    return url if is_local else "/"


def get_content_length(request: HttpRequest) -> int:
    """Return the size of the body as Django reads it: 0 without a valid Content-Length."""
    try:
        return int(request.META.get("CONTENT_LENGTH") or 0)
    except ValueError:
        return 0


class BodyLimitMiddleware(MiddlewareMixin):
    """Reject a body that exceeds its view's upload limit, before anything reads it."""

    def process_view(self, request: HttpRequest, view: object, *_: object) -> HttpResponse | None:
        size = get_content_length(request)
        if size <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
            return None
        limit = getattr(settings, get_upload_policy(view).limit_setting)
        if size > limit:
            formatted_size, formatted_limit = (
                f"{round(byte_count / settings.MEGABYTE, 1):,.10g} MB" for byte_count in (size, limit)
            )
            return build_error_response(
                request,
                413,
                ErrorCode.BODY_TOO_LARGE,
                "Too large",
                f"This upload is {formatted_size}; the limit is {formatted_limit}.",
            )
        # The API authenticates before it reads a body, but on a page the CSRF check reads the body first.
        return None if _is_api_request(request) or request.user.is_authenticated else redirect_to_login(request.path)
