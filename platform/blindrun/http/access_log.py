"""Access log middleware. It logs the route pattern instead of the URL, because a URL can contain a token."""

import logging
import time

from django.http import HttpRequest, HttpResponse

from blindrun.http.middleware import Handler
from blindrun.models import User, Worker

logger = logging.getLogger(__name__)


def log_requests(get_response: Handler) -> Handler:
    def respond(request: HttpRequest) -> HttpResponse:
        started_at = time.monotonic()
        response = get_response(request)
        match = request.resolver_match
        if match and not match.route.startswith("health/") and logger.isEnabledFor(logging.INFO):
            fields = {"method": request.method, "route": f"/{match.route}", "status": response.status_code}
            fields["duration_ms"] = round(1000 * (time.monotonic() - started_at))
            # Use only a caller that is already authenticated: evaluating `request.user` could cost a query.
            caller = getattr(request, "auth", None) or getattr(request, "_cached_user", None)
            if isinstance(caller, Worker):
                fields["worker"] = caller.name
            elif isinstance(caller, User):
                fields["user"] = caller.pk
            logger.info("request", extra=fields)
        return response

    return respond
