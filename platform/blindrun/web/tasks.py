"""The public pages: the task list, and a task's overview, phases and custom pages."""

from functools import partial
from operator import attrgetter
from typing import Any

from django.db.models import Count, Prefetch, Q
from django.db.models.functions import Left
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.cache import cache_control
from django.views.decorators.csp import csp_override
from django.views.decorators.http import require_safe

from blindrun.access.permissions import can_create_task, get_visible_tasks
from blindrun.access.publication import get_publication_plan
from blindrun.http.lookups import get_phase_or_404, get_task_or_404, select_phase
from blindrun.markdown import extract_summary
from blindrun.models import Phase
from blindrun.queries.editions import list_other_editions
from blindrun.queries.leaderboard.leaders import load_public_leaders
from blindrun.queries.leak_budget import compute_leak_budget
from blindrun.queries.systems import get_task_publications
from blindrun.services.runs.resources import describe_classes
from blindrun.services.tasks.figures import get_content_type
from blindrun.services.teams.membership import get_team
from blindrun.storage import blobs
from blindrun.web.pages import paginate, render_task_page

SUMMARY_SOURCE_LENGTH = 4000
_FIGURE_POLICY: dict[str, Any] = {"default-src": ["'none'"], "style-src": ["'unsafe-inline'"], "sandbox": True}


def task_list(request: HttpRequest) -> HttpResponse:
    is_participating = Q(teams__is_baseline=False, teams__is_trial=False, teams__approved=True, teams__edition="")
    tasks = get_visible_tasks(request.user).annotate(team_count=Count("teams", filter=is_participating))
    tasks = tasks.defer("page", "terms").annotate(page_start=Left("page", SUMMARY_SOURCE_LENGTH))
    phases = Prefetch("phases", Phase.objects.select_related("split"))
    page = paginate(request, tasks.prefetch_related(phases, "tracks").order_by("archived", "-id"))
    leaders = load_public_leaders(list(page), partial(select_phase, phase_id=None))
    cards = [
        {
            "task": task,
            "phase": _select_featured_phase(list(task.phases.all())),
            "summary": extract_summary(task.page_start),
            "leader": leaders.get(task.pk),
        }
        for task in page
    ]
    context = {"cards": cards, "page": page, "can_create_task": can_create_task(request.user)}
    return render(request, "home.html", context)


def _select_featured_phase(phases: list[Phase]) -> Phase | None:
    """Return the open one of `phases`, else the next to open, else the last that has opened."""
    now = timezone.now()
    upcoming = [phase for phase in phases if phase.opens_at and now < phase.opens_at]
    if upcoming and not any(phase.is_open(now) for phase in phases):
        return min(upcoming, key=attrgetter("opens_at"))
    return select_phase(phases, None)


def task_detail(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    return render_task_page(
        request,
        task,
        "task.html",
        page=paginate(request, task.announcements.all(), size=10),
        phases=task.phases.select_related("split"),
        tracks=task.tracks.all(),
        resource_classes=describe_classes(task, with_workers=False),
        system_count=get_task_publications(task).count(),
        editions=list_other_editions(request.user, task),
    )


@require_safe
def phase_detail(request: HttpRequest, slug: str, pk: int) -> HttpResponse:
    task = get_task_or_404(request, slug)
    phase = get_phase_or_404(task, pk)
    plan = get_publication_plan(phase) if phase.published else None
    budget = compute_leak_budget(phase, get_team(request.user, task))
    return render_task_page(request, task, "phase.html", phase=phase, plan=plan, budget=budget)


@require_safe
@cache_control(private=True, max_age=86_400)
@csp_override(_FIGURE_POLICY)
def figure_detail(request: HttpRequest, slug: str, digest: str) -> FileResponse:
    """Return a figure of the task's pages. It is a sandboxed attachment, so an SVG's scripts never run."""
    paths = {value: path for path, value in get_task_or_404(request, slug).figures.items()}
    if digest not in paths:
        raise Http404
    name, content_type = paths[digest].rpartition("/")[2], get_content_type(paths[digest])
    return FileResponse(blobs.open_blob(digest), as_attachment=True, filename=name, content_type=content_type)


def page_detail(request: HttpRequest, slug: str, pk: int) -> HttpResponse:
    task = get_task_or_404(request, slug)
    return render_task_page(request, task, "page.html", current_page=get_object_or_404(task.pages, pk=pk))
