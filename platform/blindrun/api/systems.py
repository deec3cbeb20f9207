"""API operations that describe, download, publish and withdraw systems."""

from http import HTTPStatus

from django.http import FileResponse, HttpRequest, HttpResponse
from ninja import Router

from blindrun.api.access import ANYONE, SIGNED_IN
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.submission_details import SubmissionDetailsIn, SubmissionDetailsOut
from blindrun.core.schemas.systems import SystemOut, SystemPublicationIn, SystemSummaryOut
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_submission_or_404, get_task_or_404
from blindrun.queries import systems
from blindrun.services.submissions import details, publication

router = Router(auth=SIGNED_IN, tags=["systems"])


@router.patch("submissions/{int:id}/details")
def update_details(request: AuthenticatedRequest, id: int, body: SubmissionDetailsIn) -> SubmissionDetailsOut:
    """Change the description, paper link, source URL or commit of a submission. An empty value clears one."""
    submission = get_submission_or_404(request, id)
    details.update_details(request.user, submission, **body.model_dump(exclude_unset=True))
    return details.get_details(submission)


@router.get("submissions/{int:id}/system")
def show_own_system(request: AuthenticatedRequest, id: int) -> SystemOut:
    """For its team and the organisers: return a submission's stages and files."""
    return systems.load_own_system(request.user, get_submission_or_404(request, id)).describe()


@router.get("submissions/{int:id}/system/{file_name}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_own_system_file(request: AuthenticatedRequest, id: int, file_name: str) -> FileResponse:
    """Download one of the system's `files`, such as image.tar or code.zip."""
    system = systems.load_own_system(request.user, get_submission_or_404(request, id))
    return send_attachment(system.open_file(file_name))


@router.put("submissions/{int:id}/publication")
def publish_system(request: AuthenticatedRequest, id: int, body: SystemPublicationIn) -> SystemOut:
    """Let anyone download your team's submission and its earlier stages. Return what they get."""
    published = publication.publish_system(request.user, get_submission_or_404(request, id), licence=body.licence)
    return systems.load_published_system(published).describe()


@router.delete("submissions/{int:id}/publication", response={204: None})
def withdraw_system(request: AuthenticatedRequest, id: int) -> HttpResponse:
    """For its team and the organisers: withdraw a published system. Its link then has the status 410."""
    publication.withdraw_system(request.user, get_submission_or_404(request, id))
    return HttpResponse(status=HTTPStatus.NO_CONTENT)


@router.get("tasks/{slug:slug}/systems", auth=ANYONE)
def list_systems(request: HttpRequest, slug: str, offset: Offset = 0) -> list[SystemSummaryOut]:
    """List the task's published systems: at most 100, newest first."""
    page = select_page(systems.get_task_publications(get_task_or_404(request, slug)), offset, size=100)
    return [systems.summarise_system(published.submission, published) for published in page]


@router.get("systems/{slug:system_key}", auth=ANYONE)
def show_system(request: HttpRequest, system_key: str) -> SystemOut:
    """Return a published system's stages and files."""
    return systems.load_published_system(systems.get_publication(system_key)).describe()


@router.get("systems/{slug:system_key}/{file_name}", auth=ANYONE, response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_system_file(request: HttpRequest, system_key: str, file_name: str) -> FileResponse:
    """Download one of a published system's `files`."""
    return send_attachment(systems.load_published_system(systems.get_publication(system_key)).open_file(file_name))
