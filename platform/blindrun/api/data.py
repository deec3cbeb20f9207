"""API operations that download a task's data as zip archives. Public data needs no token."""

from django.http import FileResponse, HttpRequest
from ninja import Router
from ninja.errors import AuthenticationError

from blindrun.access.permissions import has_public_data
from blindrun.api.access import ANYONE
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.export.starter_kit import build_starter_kit
from blindrun.http.attachments import send_attachment
from blindrun.http.lookups import get_split_or_404, get_task_or_404
from blindrun.models import Task
from blindrun.services.tasks import downloads

router = Router(auth=ANYONE, tags=["data"])
DATA_PATH = "tasks/{slug:slug}/data"


@router.get(f"{DATA_PATH}/starter-kit.zip", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_starter_kit(request: HttpRequest, slug: str) -> FileResponse:
    return send_attachment(build_starter_kit(request.user, _get_task(request, slug)))


@router.get(f"{DATA_PATH}/train.zip", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_training_data(request: HttpRequest, slug: str, version: int | None = None) -> FileResponse:
    """Download a `version` of the training data, by default the current one."""
    return send_attachment(downloads.open_training_data(request.user, _get_task(request, slug), version))


@router.get(f"{DATA_PATH}/bundle.zip", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_bundle(request: HttpRequest, slug: str) -> FileResponse:
    """Download the bundle: all of it for an organiser, and for a team the splits that it can download."""
    return send_attachment(downloads.open_bundle_archive(request.user, _get_task(request, slug)))


@router.get(f"{DATA_PATH}/{{slug:split}}/inputs.zip", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_split_inputs(request: HttpRequest, slug: str, split: str) -> FileResponse:
    return send_attachment(downloads.open_split_inputs(request.user, get_split_or_404(_get_task(request, slug), split)))


@router.get(f"{DATA_PATH}/{{slug:split}}/truth.zip", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_split_truth(request: HttpRequest, slug: str, split: str) -> FileResponse:
    return send_attachment(downloads.open_split_truth(request.user, get_split_or_404(_get_task(request, slug), split)))


def _get_task(request: HttpRequest, slug: str) -> Task:
    if not (request.user.is_authenticated or has_public_data(slug)):
        raise AuthenticationError
    return get_task_or_404(request, slug)
