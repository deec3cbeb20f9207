"""API operations that list, release and withdraw versions of a task's training data."""

from django.http import HttpRequest
from ninja import Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import ANYONE, SIGNED_IN
from blindrun.api.bodies import FILE_REQUEST_OPENAPI, save_body_to_file
from blindrun.api.pagination import Offset, select_page
from blindrun.core.schemas.base import Text
from blindrun.core.schemas.data_versions import DataReleaseOut, DataVersionOut, DataWithdrawalIn
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import TrainingDataVersion
from blindrun.services.tasks.data_release import release_training_data
from blindrun.services.tasks.data_versions import get_version, withdraw_version

router = Router(auth=SIGNED_IN, tags=["data"])


@router.get("tasks/{slug:slug}/data-versions", auth=ANYONE, response=list[DataVersionOut])
def list_data_versions(request: HttpRequest, slug: str, offset: Offset = 0) -> list[TrainingDataVersion]:
    """List the versions of the training data: at most 50, newest first. The newest is the current one."""
    return select_page(get_task_or_404(request, slug).data_versions.all(), offset, size=50)


@router.post("tasks/{slug:slug}/training-data", openapi_extra=FILE_REQUEST_OPENAPI)
@accepts_upload("MAX_DATA_BYTES")
def release_data_version(
    request: AuthenticatedRequest, slug: str, filename: Text = "upload.zip", note: Text = "", dry_run: bool = False
) -> DataReleaseOut:
    """For organisers: release a zip of all training files, one of them, or a table of corrections."""
    task = get_task_or_404(request, slug, is_organiser)
    with save_body_to_file(request) as path:
        release = release_training_data(request.user, task, path, name=filename, note=note, dry_run=dry_run)
    return DataReleaseOut.model_validate(release)


@router.post("tasks/{slug:slug}/data-versions/{int:number}/withdraw")
def withdraw_data_version(
    request: AuthenticatedRequest, slug: str, number: int, body: DataWithdrawalIn
) -> DataVersionOut:
    """For organisers: stop downloads of an earlier version, and new runs on it."""
    task = get_task_or_404(request, slug, is_organiser)
    withdraw_version(request.user, task, number, reason=body.reason)
    return DataVersionOut.model_validate(get_version(task, number))
