"""Charges an upload to its team before the body is read, so that concurrent uploads cannot fill the disk."""

from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse

from blindrun.access.permissions import can_create_task
from blindrun.core.errors import ErrorCode
from blindrun.http.authentication import get_token_owner
from blindrun.http.middleware import Handler, build_error_response, get_content_length
from blindrun.http.upload_policy import get_upload_policy
from blindrun.models import Team, User
from blindrun.services.usage.storage import StorageLimitError, reserve_transfer


class TransferReservationMiddleware:
    """Reserve storage for a large request body until the response is returned, as its view's policy specifies."""

    def __init__(self, get_response: Handler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        with ExitStack() as request.META["blindrun.reservations"]:
            return self.get_response(request)

    def process_view(self, request: HttpRequest, view: Any, _args: Any, kwargs: dict[str, Any]) -> HttpResponse | None:
        size, match = get_content_length(request), request.resolver_match
        if size <= settings.DATA_UPLOAD_MAX_MEMORY_SIZE or match is None:
            return None
        if (uploader := get_upload_policy(view).uploader) is None:
            return None
        user = (get_token_owner(request) if match.namespace == "api" else None) or request.user
        if not isinstance(user, User):
            return None  # the API rejects the request without reading its body
        if uploader == "organiser":
            is_allowed = can_create_task(user) or user.organised_tasks.exists()
            message = "Only organisers can upload data here."
            return (
                None
                if is_allowed
                else build_error_response(request, 403, ErrorCode.PERMISSION_DENIED, "Not allowed", message)
            )
        team = Team.objects.filter(task__slug=kwargs["slug"], memberships__user=user).first()
        if team is None:
            return build_error_response(
                request,
                400,
                ErrorCode.TEAM_REQUIRED,
                "No team",
                "Form or join a team of this task before you upload a file.",
            )
        try:
            request.META["blindrun.reservations"].enter_context(reserve_transfer(team, size, user_id=user.pk))
        except StorageLimitError as error:
            return build_error_response(request, 413, error.code, "Storage limit reached", str(error))
        return None
