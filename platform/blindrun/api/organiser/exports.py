"""API operations that export a phase's tables, predictions, results snapshots and hardest items."""

from django.http import FileResponse
from django.shortcuts import get_object_or_404

from blindrun.api.access import resolve_phase, resolve_track
from blindrun.api.bodies import FILE_RESPONSE_OPENAPI
from blindrun.api.organiser.access import PREFIX, OrganiserRequest, create_router
from blindrun.api.pagination import select_page
from blindrun.core.schemas.organiser import ExportIn, ExportJobOut, ExportListOut, HardestItemsOut, SnapshotOut
from blindrun.export import files, jobs
from blindrun.export.paper import get_paper_file_builders
from blindrun.http.attachments import send_attachment
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import ExportJob, ResultsSnapshot
from blindrun.queries.hardest_items import find_hardest_items

router = create_router()


@router.get(f"{PREFIX}/export")
def list_exports(request: OrganiserRequest, slug: str, phase: str = "") -> ExportListOut:
    """List a phase's files and results snapshots."""
    record = resolve_phase(request.task, phase)
    return ExportListOut(
        phase=record.pk,
        files=[*files.ZIP_NAMES, *get_paper_file_builders(request.user, record)],
        snapshots=[SnapshotOut.model_validate(snapshot) for snapshot in select_page(record.results_snapshots.all(), 0)],
    )


@router.get(f"{PREFIX}/export/{{int:id}}/files/{{name}}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_export_file(request: OrganiserRequest, slug: str, id: int, name: str) -> FileResponse:
    """Download a file of the phase `id`. predictions.zip has no Content-Length unless an export job has built it."""
    return send_attachment(files.open_export_file(request.user, get_phase_or_404(request.task, id), name))


@router.get(f"{PREFIX}/export/frozen/{{int:id}}", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_snapshot(request: OrganiserRequest, slug: str, id: int) -> FileResponse:
    snapshot = get_object_or_404(ResultsSnapshot, pk=id, phase__task=request.task)
    return send_attachment(files.open_snapshot(request.user, snapshot))


@router.post(f"{PREFIX}/export/jobs")
def request_export(request: OrganiserRequest, slug: str, body: ExportIn) -> ExportJobOut:
    """Request predictions.zip or a results snapshot. Poll the job while it is `pending`."""
    phase = resolve_phase(request.task, str(body.phase))
    return ExportJobOut.model_validate(jobs.request_export(request.user, phase, body.kind))


@router.get(f"{PREFIX}/export/jobs/{{int:id}}")
def show_export_job(request: OrganiserRequest, slug: str, id: int) -> ExportJobOut:
    """Return a job's progress. It is deleted a day after it ends."""
    return ExportJobOut.model_validate(get_object_or_404(ExportJob, pk=id, phase__task=request.task))


@router.get(f"{PREFIX}/export/jobs/{{int:id}}/archive", response=None, openapi_extra=FILE_RESPONSE_OPENAPI)
def download_job_archive(request: OrganiserRequest, slug: str, id: int) -> FileResponse:
    return send_attachment(jobs.open_job_archive(get_object_or_404(ExportJob, pk=id, phase__task=request.task)))


@router.get(f"{PREFIX}/hardest")
def list_hardest_items(request: OrganiserRequest, slug: str, phase: str = "", track: str = "") -> HardestItemsOut:
    """List the items that most of the top systems get wrong, with their hidden labels."""
    task = request.task
    hardest = find_hardest_items(request.user, resolve_phase(task, phase), resolve_track(task, track))
    return HardestItemsOut.model_validate(hardest)
