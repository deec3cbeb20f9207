"""API operations that describe a task's baselines, run them and report their progress."""

from typing import Annotated

from django.http import Http404, HttpRequest
from ninja import Query, Router

from blindrun.access.permissions import is_organiser
from blindrun.api.access import ANYONE, SIGNED_IN, resolve_phase, resolve_track
from blindrun.core.schemas.baselines import BaselineListOut, BaselineOut, BaselineResultListOut, BaselineResultOut
from blindrun.http.authentication import AuthenticatedRequest
from blindrun.http.lookups import get_task_or_404
from blindrun.models import Phase, Task
from blindrun.queries.baselines import load_baseline_results
from blindrun.services.baselines.progress import get_baseline_progress
from blindrun.services.baselines.submission import request_baselines
from blindrun_tasks.spec import BaselineSpec

router = Router(auth=SIGNED_IN, tags=["baselines"])


@router.get("tasks/{slug:slug}/baseline-results", auth=ANYONE)
def list_baseline_results(request: HttpRequest, slug: str, phase: str = "", track: str = "") -> BaselineResultListOut:
    """Return each baseline's method, command and published figures, with its result as far as you may see it."""
    task = get_task_or_404(request, slug)
    return _load_results(request, task, task.spec.baselines, phase, track)


@router.get("tasks/{slug:slug}/baseline-results/{slug:name}", auth=ANYONE)
def show_baseline_result(
    request: HttpRequest, slug: str, name: str, phase: str = "", track: str = ""
) -> BaselineResultOut:
    """Return one element of `baseline-results`."""
    task = get_task_or_404(request, slug)
    if (baseline := task.baselines.get(name.lower())) is None:
        raise Http404
    return _load_results(request, task, [baseline], phase, track).baselines[0]


@router.get("tasks/{slug:slug}/baselines")
def show_baselines(request: AuthenticatedRequest, slug: str, phase: str = "") -> BaselineListOut:
    """For organisers: return the progress of the task's baselines in `phase`."""
    return _serialise_baselines(resolve_phase(get_task_or_404(request, slug, is_organiser), phase))


@router.post("tasks/{slug:slug}/baselines")
def run_baselines(
    request: AuthenticatedRequest, slug: str, phase: str = "", names: Annotated[str, Query(max_length=6000)] = ""
) -> BaselineListOut:
    """For organisers: run the baselines that are neither running nor finished in the sandbox, in the background.

    `names` selects some, separated by commas. A precomputed row stays until its baseline's run has a score.
    """
    selected_phase = resolve_phase(get_task_or_404(request, slug, is_organiser), phase)
    request_baselines(request.user, selected_phase, names=[name.strip() for name in names.split(",")] if names else [])
    return _serialise_baselines(selected_phase)


def _load_results(
    request: HttpRequest, task: Task, baselines: list[BaselineSpec], phase: str, track: str
) -> BaselineResultListOut:
    selected_phase = resolve_phase(task, phase) if phase or task.phases.exists() else None
    return load_baseline_results(request.user, task, baselines, selected_phase, resolve_track(task, track))


def _serialise_baselines(phase: Phase) -> BaselineListOut:
    rows = [
        BaselineOut(
            **{field: getattr(progress.baseline, field) for field in ("name", "system", "options")},
            **{field: getattr(progress, field) for field in ("status", "active", "detail")},
            precomputed=progress.precomputed,
            precomputed_problem=progress.precomputed_problem,
            run=progress.run.pk if progress.run else None,
        )
        for progress in get_baseline_progress(phase)
    ]
    return BaselineListOut(phase=phase.pk, baselines=rows)
