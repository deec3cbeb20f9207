"""API operations on teams' registrations and members' contact details."""

from django.http import FileResponse
from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import SIGNED_IN
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.registration import TeamRegistrationOut
from blindrun.export.registrations import export_registrations
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.queries.registrations import describe_registrations, get_registered_teams

router = Router(auth=SIGNED_IN, tags=["teams"])


@router.get("tasks/{slug:slug}/registrations")
def list_registrations(request: AuthenticatedRequest, slug: str, offset: Offset = 0) -> list[TeamRegistrationOut]:
    """For organisers: list the teams with their answers, contact details and aliases. At most 100, oldest first."""
    task = get_task_or_404(request, slug, is_organiser)
    return describe_registrations(task, select_page(get_registered_teams(task), offset, size=100))


@router.get("tasks/{slug:slug}/registrations/{name}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_registrations(request: AuthenticatedRequest, slug: str, name: str) -> FileResponse:
    """For organisers: download `teams.csv`, with the answers and aliases, or `members.csv`."""
    return send_attachment(export_registrations(request.user, get_task_or_404(request, slug, is_organiser), name))
