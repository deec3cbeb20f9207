"""Middleware that turns a temporary outage into a 503 response."""

import logging

from django.db import OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from blindrun.core.errors import is_storage_outage
from blindrun.isolation.pool import IsolationError

logger = logging.getLogger(__name__)


class ServiceUnavailableMiddleware(MiddlewareMixin):
    """Respond with 503 when the database, the bucket or the isolation pool is unavailable, or the disk is full.

    A worker retries a request that gets 503, so a temporary outage does not fail the run's attempt.
    """

    def process_exception(self, _: HttpRequest, error: Exception) -> HttpResponse | None:
        if not (is_storage_outage(error) or isinstance(error, OperationalError | IsolationError)):
            return None
        logger.error("A request failed because a service is unavailable or the disk is full.", exc_info=error)
        message = "The site is temporarily unavailable. Try again in a minute, or tell its admin."
        return HttpResponse(message, content_type="text/plain", status=503, headers={"Retry-After": "10"})
