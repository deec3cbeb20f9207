"""The organiser page for a task's baselines."""

from django.http import HttpResponse
from django.views.decorators.http import require_POST

from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_phase_or_404
from blindrun.models import Task
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import request_baselines
from blindrun.services.runs.resources import describe_classes
from blindrun.web.decorators import organiser_required
from blindrun.web.forms import flash_errors
from blindrun.web.pages import paginate, redirect_back, render_organiser_page


@organiser_required
def baseline_list(request: AuthenticatedRequest, task: Task) -> HttpResponse:
    page = paginate(request, task.phases.all(), size=5)
    phase_rows = [(phase, get_baseline_progress(phase)) for phase in page]
    return render_organiser_page(
        request,
        task,
        "organiser/baselines.html",
        tab="baselines",
        phases=[
            (phase, rows, any(row.is_due for row in rows), any(row.precomputed for row in rows))
            for phase, rows in phase_rows
        ],
        page=page,
        is_active=any(row.active for _, rows in phase_rows for row in rows),
        has_worker=any(resource_class["served"] for resource_class in describe_classes(task)),
    )


@require_POST
@organiser_required
def run_baselines(request: AuthenticatedRequest, task: Task, pk: int, name: str = "") -> HttpResponse:
    with flash_errors(request, success=f"The baseline {name} is queued." if name else "The baselines are queued."):
        request_baselines(request.user, get_phase_or_404(task, pk), names=[name] if name else [])
    return redirect_back(request, "organise_baselines", task.slug)
