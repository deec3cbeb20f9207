"""Middleware that translates `NotFoundError` to a 404 response, and `WithdrawnError` to a 410 page."""

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from blindrun.core.errors import NotFoundError, WithdrawnError


class NotFoundMiddleware(MiddlewareMixin):
    """Handle a `NotFoundError` from a view like `Http404`, so that the two responses are identical."""

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, NotFoundError):
            raise Http404 from error
        if isinstance(error, WithdrawnError):
            return render(request, "410.html", {"message": error}, status=410)
        return None
