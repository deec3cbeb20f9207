"""The organisers' export page, its downloads, and results snapshots."""

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import reverse
from django.views.decorators.http import require_POST, require_safe

from blindrun.access.permissions import is_organiser
from blindrun.export import files, jobs
from blindrun.export.snapshot import find_superseded_snapshots
from blindrun.http.attachments import send_attachment
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_phase_or_404, get_task_or_404, select_phase
from blindrun.models import ResultsSnapshot
from blindrun.web.forms import flash_errors
from blindrun.web.pages import paginate, render_task_page


@require_safe
def export_overview(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug, is_organiser)
    phases = list(task.phases.select_related("split"))
    phase = select_phase(phases, request.GET.get("phase"))
    page = paginate(request, phase.results_snapshots.all() if phase else [])
    latest_jobs = {kind: phase and phase.export_jobs.filter(kind=kind).first() for kind in ("predictions", "snapshot")}
    return render_task_page(
        request,
        task,
        "results/export.html",
        organiser=True,
        phase=phase,
        phases=phases,
        page=page,
        jobs=latest_jobs,
        is_active=any(job and job.ended_at is None for job in latest_jobs.values()),
        current_predictions=phase and jobs.find_current_predictions(phase),
        superseded_ids=find_superseded_snapshots(phase, page) if phase else (),
    )


@require_safe
def download_export(request: HttpRequest, slug: str, pk: int, name: str) -> HttpResponseBase:
    phase = get_phase_or_404(get_task_or_404(request, slug, is_organiser), pk)
    return send_attachment(files.open_export_file(request.user, phase, name))


@require_POST
def request_export(request: AuthenticatedRequest, slug: str, pk: int, kind: str) -> HttpResponse:
    phase = get_phase_or_404(get_task_or_404(request, slug, is_organiser), pk)
    with flash_errors(request):
        jobs.request_export(request.user, phase, kind)
    return redirect(f"{reverse('organise_export', args=[slug])}?phase={phase.pk}")


@require_safe
def download_snapshot(request: HttpRequest, slug: str, pk: int) -> HttpResponseBase:
    snapshot = get_object_or_404(ResultsSnapshot, pk=pk, phase__task=get_task_or_404(request, slug, is_organiser))
    return send_attachment(files.open_snapshot(request.user, snapshot))
