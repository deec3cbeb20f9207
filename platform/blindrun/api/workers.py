"""API operations of the worker protocol, which are a worker's only access to the database and the stored files."""

from pathlib import Path

import pydantic
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from ninja import File, Router, UploadedFile
from ninja.security import HttpBearer

from blindrun.api.errors import ApiError
from blindrun.core.errors import ErrorCode
from blindrun.http.attachments import send_attachment
from blindrun.http.upload_policy import accepts_upload
from blindrun.models import FailureCause, Worker
from blindrun.services.deletion.erasure import find_erased_digests
from blindrun.services.endpoints import outages
from blindrun.services.tasks.downloads import Download
from blindrun.services.workers import administration, leases
from blindrun.storage import blobs
from blindrun_runners.transport.protocol import (
    AttemptReport,
    Claim,
    DigestList,
    EndpointCheckReport,
    FaultReport,
    Heartbeat,
    WorkerCapabilities,
)


class WorkerRequest(HttpRequest):
    auth: Worker


class WorkerTokenAuth(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> Worker | None:
        return administration.authenticate_worker(token)


class PassiveWorkerTokenAuth(HttpBearer):
    """For a request that a worker also sends while its engine is down, so that it does not count as online."""

    def authenticate(self, request: HttpRequest, token: str) -> Worker | None:
        return administration.find_worker(token)


router = Router(auth=WorkerTokenAuth(), tags=["workers"])
MAX_REPORT_BYTES = 16 << 20
ATTEMPT_PATH = "runs/{int:run}/attempts/{int:number}"


@router.post("reset")
def release_leases(request: WorkerRequest, crashed: bool) -> None:
    """Release all of the worker's leases, after a crash or a graceful stop. The latter costs a run no retry."""
    if crashed:
        administration.release_leases(request.auth, FailureCause.PLATFORM_FAULT, "The worker was restarted.")
    else:
        administration.release_leases(request.auth, FailureCause.WORKER_STOPPED, "The worker was stopped.")


@router.post("claim", response=Claim)
def claim_run(request: WorkerRequest, capabilities: WorkerCapabilities) -> HttpResponse:
    """Claim the next queued run, if there is one."""
    return HttpResponse(leases.claim_run(request.auth, capabilities).model_dump_json(), content_type="application/json")


@router.post("erased", auth=PassiveWorkerTokenAuth())
def list_erased_digests(request: WorkerRequest, body: DigestList) -> DigestList:
    """Return those of the cached `digests` that the site has erased, which the worker then removes."""
    return DigestList(digests=find_erased_digests(body.digests))


@router.post("endpoint-check")
def report_endpoint_check(request: WorkerRequest, body: EndpointCheckReport) -> None:
    """Report the result of the `endpoint_check` of a claim."""
    if request.auth.is_evaluator:
        raise Http404
    outages.report_check(body.name, body.error)


@router.post(f"{ATTEMPT_PATH}/heartbeat")
def extend_lease(request: WorkerRequest, run: int, number: int, body: Heartbeat) -> None:
    """Extend the lease. Status 409 means that the run was cancelled or assigned to another attempt."""
    leases.extend_lease(request.auth, run, number, log=body.log)


@router.get(f"{ATTEMPT_PATH}/files/{{digest}}")
def download_leased_file(request: WorkerRequest, run: int, number: int, digest: str) -> FileResponse:
    """Download the image, inputs or training data that the lease names."""
    if digest not in leases.get_leased_digests(request.auth, run, number):
        raise Http404
    return send_attachment(Download(blobs.open_blob(digest), digest))


@router.post(f"{ATTEMPT_PATH}/report")
@accepts_upload("MAX_IMAGE_BYTES")
def report_attempt(
    request: WorkerRequest, run: int, number: int, report: File[UploadedFile], output: File[UploadedFile | None] = None
) -> None:
    """Report the attempt's exit status as JSON, and upload its output as a tar archive."""
    if (report.size or 0) > MAX_REPORT_BYTES:
        raise ApiError(413, ErrorCode.BODY_TOO_LARGE, f"`report` exceeds the limit of {MAX_REPORT_BYTES >> 20} MB.")
    try:
        attempt_report = AttemptReport.model_validate_json(report.read())
    except pydantic.ValidationError as error:
        raise ApiError(422, ErrorCode.INVALID_FIELD, str(error)) from error
    path = Path(output.temporary_file_path()) if output is not None else None  # type: ignore[attr-defined]
    leases.report_exit(request.auth, run, number, attempt_report, path)


@router.post(f"{ATTEMPT_PATH}/fault")
def report_fault(request: WorkerRequest, run: int, number: int, body: FaultReport) -> None:
    """Report that the worker could not complete the attempt. The run returns to the queue."""
    if body.failed_endpoint_check:
        leases.report_failed_endpoint_check(request.auth, run, number, detail=body.detail)
    else:
        leases.report_fault(request.auth, run, number, detail=body.detail)
