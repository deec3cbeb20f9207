"""Authentication that admits only the organisers of the task in the path, before any body is read."""

from typing import Any, cast

from django.http import HttpRequest
from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import SessionAuth, TokenAuth
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.models import Task

PREFIX = "tasks/{slug:slug}/organise"


class OrganiserRequest(AuthenticatedRequest):
    task: Task


class OrganiserTokenAuth(TokenAuth):
    def __call__(self, request: HttpRequest) -> Any:
        return super().__call__(request) and _load_task(request)


class OrganiserSessionAuth(SessionAuth):
    def __call__(self, request: HttpRequest) -> Any:
        return super().__call__(request) and _load_task(request)


def create_router() -> Router:
    """Return a router whose operations get their task as `request.task`."""
    return Router(auth=[OrganiserTokenAuth(), OrganiserSessionAuth(csrf=False)], tags=["organisers"])


def _load_task(request: HttpRequest) -> Task:
    assert request.resolver_match is not None
    task = get_task_or_404(request, request.resolver_match.kwargs["slug"], is_organiser)
    cast(OrganiserRequest, request).task = task
    return task
