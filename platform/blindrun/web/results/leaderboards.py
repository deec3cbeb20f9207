"""The leaderboard, progress and hardest-items pages."""

from functools import partial
from typing import Any

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from blindrun.access.permissions import is_organiser
from blindrun.charts.progress import render_progress_chart
from blindrun.core.errors import RuleViolationError
from blindrun.http.lookups import get_task_or_404, select_phase
from blindrun.models import Membership, Task, Track
from blindrun.queries.hardest_items import find_hardest_items
from blindrun.queries.leaderboard import Leaderboard, load_leaderboard
from blindrun.queries.leaderboard.progress import load_progress
from blindrun.queries.results_versions import find_latest_version
from blindrun.web.pages import paginate, render_task_page
from blindrun.web.results.leaderboard_table import FILTER_PARAMETERS, get_metric_columns, render_leaderboard_table
from blindrun.web.results.slice_tables import is_keyword_slice
from blindrun_tasks.spec import find_track

SLICE_CHOICES_PER_PAGE = 600


@require_safe
def leaderboard_detail(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    context = get_selection_context(request, task)
    if context["phase"]:
        load = partial(
            load_leaderboard, request.user, context["phase"], context["track"], as_public=_is_public_preview(request)
        )
        try:
            view, slice_name, sort = (request.GET.get(key, "") for key in ("view", "slice", "sort"))
            leaderboard = load(view=view or "teams", slice=slice_name, sort=sort, ignore_unavailable_sort=True)
        except RuleViolationError as error:
            leaderboard, context["error"] = load(), error
        page = paginate(request, leaderboard.ranked_scores)
        slice_page = Paginator(leaderboard.slices, SLICE_CHOICES_PER_PAGE).get_page(request.GET.get("slice_page"))
        slice_names = dict.fromkeys([*slice_page, *filter(None, [leaderboard.slice])])
        rows = leaderboard.load_rows(page)
        context |= _get_viewer_context(request, leaderboard) | _get_marks_context(request, leaderboard)
        context |= {
            "has_precomputed": any(row.precomputed for row in rows),
            "leaderboard": leaderboard,
            "is_lower_better": leaderboard.get_direction(leaderboard.metric) == "lower",
            "page": page,
            "table": render_leaderboard_table(
                leaderboard, rows, request.GET, _get_user_team_id(request, task), context["marks"]
            ),
            "slice_page": slice_page,
            "slices": [name for name in slice_names if not is_keyword_slice(name)],
            "keywords": [name for name in slice_names if is_keyword_slice(name)],
            "query_parameters": [
                (key, request.GET[key]) for key in (*FILTER_PARAMETERS, "sort", "slice_page") if key in request.GET
            ],
        }
    return render_task_page(request, task, "results/leaderboard.html", **context)


@require_safe
def progress_detail(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug)
    context = get_selection_context(request, task)
    if context["phase"]:
        leaderboard = load_leaderboard(
            request.user, context["phase"], context["track"], as_public=_is_public_preview(request)
        )
        context |= _get_viewer_context(request, leaderboard)
        include_all_runs = context["organiser"] and not context["is_public_preview"]
        team_id = None if context["is_public_preview"] else _get_user_team_id(request, task)
        progress = load_progress(leaderboard, team_id=team_id, include_all_runs=include_all_runs)
        page = paginate(request, range(max(len(progress.records), len(progress.team_points))))
        page_range = slice(page.start_index() - 1, page.end_index())
        context |= {
            "page": page,
            "records": progress.records[::-1][page_range],
            "team_points": progress.team_points[::-1][page_range],
        }
        chart = render_progress_chart(progress) if progress.records else ""
        narrow_chart = chart and render_progress_chart(progress, narrow=True)
        context |= {
            "progress": progress,
            "chart": chart,
            "narrow_chart": narrow_chart,
            "include_all_runs": include_all_runs,
        }
    return render_task_page(request, task, "results/progress.html", **context)


@require_safe
def hardest_item_list(request: HttpRequest, slug: str) -> HttpResponse:
    task = get_task_or_404(request, slug, is_organiser)
    context = get_selection_context(request, task)
    hardest = context["phase"] and find_hardest_items(request.user, context["phase"], context["track"])
    context["has_item_outcomes"] = task.spec.get_track(context["track"].name).kind_declaration.has_item_outcomes
    return render_task_page(request, task, "results/hardest.html", hardest=hardest, **context)


def select_track(tracks: list[Track], name: str | None) -> Track:
    """Return the track `name` of `tracks`, or the default track without `name`. Raise Http404 if there is none."""
    if track := find_track(tracks, name or None):
        return track
    raise Http404


def get_selection_context(request: HttpRequest, task: Task) -> dict[str, Any]:
    phases, tracks = list(task.phases.select_related("split")), list(task.tracks.all())
    return {
        "phases": phases,
        "phase": select_phase(phases, request.GET.get("phase")),
        "tracks": tracks,
        "track": select_track(tracks, request.GET.get("track")),
    }


def _get_marks_context(request: HttpRequest, leaderboard: Leaderboard) -> dict[str, Any]:
    """Return the published figures that the parameter `published` selects: all, none, or those on this corpus."""
    columns, selection = get_metric_columns(leaderboard), request.GET.get("published")
    available = [mark for mark in leaderboard.reference_marks if mark.metric in columns]
    marks = [mark for mark in available if selection != "none" and (selection == "all" or not mark.other_data)]
    return {
        "marks": marks,
        "has_unshown_marks": len(marks) < len(available),
        "has_other_data_marks": any(mark.other_data for mark in marks),
        "unplotted_metric": all(mark.metric != leaderboard.metric for mark in marks) and marks and marks[0].metric,
    }


def _is_public_preview(request: HttpRequest) -> bool:
    return request.GET.get("as") == "reader"


def _get_viewer_context(request: HttpRequest, leaderboard: Leaderboard) -> dict[str, Any]:
    return {
        "organiser": leaderboard.is_organiser_view,
        "is_public_preview": leaderboard.is_organiser_view and _is_public_preview(request),
        "is_anonymous": leaderboard.name_filter.is_anonymous,
        "level": leaderboard.disclosure.level,
        "is_rescoring": leaderboard.is_rescoring,
        "results_version": find_latest_version(leaderboard.phase),
    }


def _get_user_team_id(request: HttpRequest, task: Task) -> int | None:
    if not request.user.is_authenticated:
        return None
    return Membership.objects.filter(user=request.user, task=task).values_list("team", flat=True).first()
