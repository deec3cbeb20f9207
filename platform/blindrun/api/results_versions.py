"""API operations for results versions: a phase's public results under a permanent URL."""

from django.http import FileResponse, HttpRequest
from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import ANYONE, SIGNED_IN, resolve_phase
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.results_versions import ResultsVersionIn, ResultsVersionOut
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.queries.results_versions import describe_versions, get_version, get_visible_versions, open_version_file
from blindrun.services.tasks import results_versions

router = Router(auth=ANYONE, tags=["results"])


@router.get("tasks/{slug:slug}/results")
def list_results_versions(request: HttpRequest, slug: str, offset: Offset = 0) -> list[ResultsVersionOut]:
    """List the versions of the task's published results: at most 100, newest first."""
    versions = get_visible_versions(request.user, get_task_or_404(request, slug))
    return describe_versions(select_page(versions, offset, size=100))


@router.post("tasks/{slug:slug}/results", auth=SIGNED_IN)
def create_results_version(request: AuthenticatedRequest, slug: str, body: ResultsVersionIn) -> ResultsVersionOut:
    """For organisers: publish a phase's results unless they are, and request a version. Poll while it is `pending`."""
    phase = resolve_phase(get_task_or_404(request, slug, is_organiser), str(body.phase))
    version = results_versions.request_results_version(request.user, phase, **body.model_dump(exclude={"phase"}))
    return show_results_version(request, version.key)


@router.get("results/{slug:version_key}")
def show_results_version(request: HttpRequest, version_key: str) -> ResultsVersionOut:
    """Return a version's status, and the digests of its files."""
    return describe_versions([get_version(request.user, version_key)])[0]


@router.delete("results/{slug:version_key}", auth=SIGNED_IN)
def withdraw_results_version(request: AuthenticatedRequest, version_key: str) -> ResultsVersionOut:
    """For organisers: withdraw a version, permanently."""
    results_versions.withdraw_results_version(request.user, get_version(request.user, version_key))
    return show_results_version(request, version_key)


@router.get("results/{slug:version_key}/{file_name}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_results_file(request: HttpRequest, version_key: str, file_name: str) -> FileResponse:
    """Download results.json, results.csv, citation.bib or archive.zip. A withdrawn version has the status 410."""
    return send_attachment(open_version_file(get_version(request.user, version_key), file_name))
