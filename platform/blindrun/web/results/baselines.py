"""The public pages of a task's baselines: their list, and each one's method, result and published figures."""

import math

from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from blindrun.core.schemas.baselines import BaselineResultOut
from blindrun.http.lookups import get_task_or_404
from blindrun.queries.baselines import load_baseline_results
from blindrun.web.pages import render_task_page
from blindrun.web.results.leaderboards import get_selection_context


@require_safe
def baseline_list(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    context = get_selection_context(request, task)
    results = load_baseline_results(request.user, task, task.spec.baselines, context["phase"], context["track"])
    rows = [
        (baseline, baseline.row and baseline.row.get_estimate(results.metric))
        for baseline in sorted(results.baselines, key=_get_rank)
    ]
    has_published = any(baseline.published for baseline in results.baselines)
    return render_task_page(
        request, task, "results/baselines.html", results=results, rows=rows, has_published=has_published, **context
    )


@require_safe
def baseline_detail(request: HttpRequest, slug: str, name: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    if (baseline := task.baselines.get(name.lower())) is None:
        raise Http404
    context = get_selection_context(request, task)
    results = load_baseline_results(request.user, task, [baseline], context["phase"], context["track"])
    return render_task_page(
        request, task, "results/baseline.html", results=results, baseline=results.baselines[0], **context
    )


def _get_rank(baseline: BaselineResultOut) -> float:
    return (baseline.row and baseline.row.rank) or math.inf
