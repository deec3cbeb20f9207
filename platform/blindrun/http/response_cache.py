"""Response cache middleware: under high load, anonymous users get responses that are at most one second old."""

import threading
import time
from dataclasses import dataclass, field

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

CACHED_ROUTES = ("", "tasks/<slug:slug>/", "tasks/<slug:slug>/leaderboard/", "api/tasks/<slug:slug>/leaderboard")
MAX_WAIT_S = 1


@dataclass
class _CacheWindow:
    """The request count and cached responses of the one-second window that starts at `start_s`."""

    start_s: int
    follows_high_load: bool = False
    request_count: int = 0
    renderings: dict[str, threading.Event] = field(default_factory=dict)  # by URL; set when its first request ends
    responses: dict[str, tuple[bytes, dict[str, str]]] = field(default_factory=dict)


class ResponseCacheMiddleware(MiddlewareMixin):
    """Serve cached responses if this window or the last has more than `settings.SHARE_READS_ABOVE` cacheable requests.

    A request then waits for another thread that is rendering its URL, which under load is faster than doing the same.
    """

    _window = _CacheWindow(-1)

    def process_view(self, request: HttpRequest, *_: object) -> HttpResponse | None:
        if not settings.SHARE_READS_ABOVE or not _is_cacheable(request):
            return None
        if (window := self._window).start_s != (now := int(time.monotonic())):
            follows_high_load = window.start_s == now - 1 and window.request_count > settings.SHARE_READS_ABOVE
            window = self._window = _CacheWindow(now, follows_high_load)
        window.request_count += 1
        url, rendering = request.build_absolute_uri(), threading.Event()
        first_rendering = window.renderings.setdefault(url, rendering)
        if first_rendering is not rendering and (
            window.follows_high_load or window.request_count > settings.SHARE_READS_ABOVE
        ):
            first_rendering.wait(MAX_WAIT_S)
            if cached := window.responses.get(url):
                return HttpResponse(cached[0], headers=cached[1])
        request.META["blindrun.cache_window"] = window, rendering
        return None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if "blindrun.cache_window" in request.META:
            window, rendering = request.META["blindrun.cache_window"]
            is_personalised = response.cookies or request.META.get("CSRF_COOKIE_NEEDS_UPDATE")
            if response.status_code == 200 and not is_personalised:
                window.responses[request.build_absolute_uri()] = response.content, dict(response.headers)
            rendering.set()
        return response


def _is_cacheable(request: HttpRequest) -> bool:
    """Return whether the URL alone determines the response: a GET with no session, token or pending message."""
    is_anonymous = "Authorization" not in request.headers and request.COOKIES.keys() <= {settings.CSRF_COOKIE_NAME}
    return is_anonymous and request.method == "GET" and getattr(request.resolver_match, "route", None) in CACHED_ROUTES
