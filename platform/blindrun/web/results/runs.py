"""The pages of one run and of a comparison of two runs, and the download of a run's output."""

import math
from collections.abc import Iterable
from dataclasses import astuple
from typing import Any

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from blindrun.access.permissions import can_view_task
from blindrun.access.visibility import Audience, Disclosure, get_audience, is_run_anonymous
from blindrun.charts.intervals import render_axis, render_interval_bar
from blindrun.charts.runs import build_run_chart
from blindrun.charts.svg import Scale
from blindrun.core.errors import RuleViolationError
from blindrun.core.schemas.comparisons import PairwiseComparison
from blindrun.core.schemas.results import Estimate
from blindrun.http.attachments import send_attachment
from blindrun.http.lookups import get_run_or_404
from blindrun.models import Run, RunState, Track
from blindrun.queries.comparison import compare_runs
from blindrun.queries.leaderboard import load_leaderboard
from blindrun.queries.run_detail import get_run_detail
from blindrun.services.submissions.details import get_details
from blindrun.services.submissions.publication import find_publication
from blindrun.services.tasks.downloads import open_visible_run_output
from blindrun.web.pages import render_task_page
from blindrun.web.results.leaderboards import select_track
from blindrun.web.results.slice_tables import get_slice_context
from blindrun_tasks.spec import TrackSpec

MAX_COMPARISON_CHOICES = 100


@require_safe
def run_detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_run_or_404(request, pk)
    audience = get_audience(request.user, run.submission)
    detail = get_run_detail(run, audience, detail_track="")
    results = {result.track: result for result in detail.results}
    context: dict[str, Any] = {"run": run, "run_detail": detail, "can_view_submission": audience is not Audience.PUBLIC}
    context["baseline"] = run.team.is_baseline and run.task.baselines.get(run.team.name.lower())
    if not is_run_anonymous(request.user, run):
        context["details"] = get_details(run.submission)
        context["publication"] = find_publication(run.submission.origin or run.submission)
    if results:
        tracks = [track for track in run.task.tracks.all() if track.name in results]
        track = select_track(tracks, request.GET.get("track"))
        detailed = get_run_detail(run, audience, detail_track=track.name).results
        result = next((result for result in detailed if result.track == track.name), results[track.name])
        context |= {
            "tracks": tracks,
            "track": track,
            "result": result,
            "chart": result.chart and build_run_chart(result.chart),
        }
        context |= get_slice_context(run.task.spec, result, request.GET.get("metric"), request.GET.get("page"))
        context |= _get_ranking_context(request, run, track, with_team_runs=context["can_view_submission"])
    return render_task_page(request, run.task, "results/run.html", **context)


@require_safe
def run_comparison(request: HttpRequest, pk: int) -> HttpResponse:
    other_id = request.GET.get("with", "")
    if not other_id.isdecimal() or len(other_id) > 18:
        raise Http404
    run_a, run_b = get_run_or_404(request, pk), get_run_or_404(request, int(other_id))
    track = select_track(list(run_a.task.tracks.all()), request.GET.get("track"))
    context: dict[str, Any] = {"runs": {"A": run_a, "B": run_b}, "track": track}
    try:
        comparison = compare_runs(request.user, run_a, run_b, track)
    except RuleViolationError as error:
        context["error"] = error
    else:
        context |= {"comparison": comparison, "verdict": comparison.metrics.get(comparison.metric)}
        track_spec = run_a.task.spec.get_track(track.name)
        context |= _get_difference_context(comparison, track_spec)
        context["lower_metrics"] = [name for name in comparison.metrics if not run_a.task.spec.is_higher_better(name)]
        context["permutation_test_metrics"] = [
            name for name in comparison.metrics if track_spec.get_metric(name).permutation_test
        ]
    return render_task_page(request, run_a.task, "results/compare.html", **context)


@require_safe
def download_output(request: HttpRequest, pk: int) -> FileResponse:
    return send_attachment(open_visible_run_output(request.user, get_run_or_404(request, pk)))


def _get_ranking_context(request: HttpRequest, run: Run, track: Track, *, with_team_runs: bool) -> dict[str, Any]:
    """Return the rank of `run` among the final runs, and the runs that the user can compare it with."""
    choices, ranked_score, has_live_ties = {}, None, False
    if run.hidden and can_view_task(request.user, run.task):
        leaderboard = load_leaderboard(request.user, run.phase, track, view="finals")
        has_live_ties = leaderboard.disclosure is Disclosure.LIVE
        for row in leaderboard.load_rows(leaderboard.ranked_scores[:MAX_COMPARISON_CHOICES]):
            name = row.name or f"run {row.run}"
            choices[row.run] = f"{row.rank or '–'}. {row.team}" + f", {name}" * (name != row.team)
            choices[row.run] += f" ({row.edition} edition)" * bool(row.edition)
        score_id = leaderboard.leaderboard_entries.filter(run=run).values_list("score", flat=True).first()
        ranked_score = next((ranked for ranked in leaderboard.ranked_scores if ranked.score_id == score_id), None)
    if with_team_runs:
        team_runs = run.team.runs.filter(phase=run.phase, hidden=run.hidden, state=RunState.FINISHED, truth=run.truth)
        for pk, name in team_runs.order_by("-id").values_list("id", "submission__name")[:MAX_COMPARISON_CHOICES]:
            choices.setdefault(pk, f"{run.team}, {name or f'run {pk}'}")
    choices.pop(run.pk, None)
    return {"comparison_choices": choices, "ranked_score": ranked_score, "has_live_ties": has_live_ties}


def _get_difference_context(comparison: PairwiseComparison, track: TrackSpec) -> dict[str, Any]:
    """Return a row with a bar for each metric. The bars share an axis unless a metric is unbounded."""
    is_bounded = all(math.isfinite(end) for name in comparison.metrics for end in track.get_metric(name).value_range)
    shared_scale = _fit_symmetric_scale(row.difference for row in comparison.metrics.values())
    rows = []
    for name, row in comparison.metrics.items():
        scale = shared_scale if is_bounded else _fit_symmetric_scale([row.difference])
        bar = render_interval_bar(row.difference, scale, highlighted=bool(row.distinguishable), reference=0)
        rows.append((name, row, bar))
    return {"rows": rows, "axis": render_axis(shared_scale) if is_bounded else ""}


def _fit_symmetric_scale(differences: Iterable[Estimate]) -> Scale:
    max_magnitude = max((abs(number or 0) for difference in differences for number in astuple(difference)), default=0)
    return Scale.from_values([-max_magnitude, max_magnitude], steps=4)
